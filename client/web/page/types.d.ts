// The answers of the API, as docs/dashboard.md describes them, and the page's own shared types.

/** Nanoseconds since the recording's origin. */
type Span = [number, number];
type Query = Record<string, string | number | undefined>;

interface Ranged { start_time: number; end_time: number; lost: number }

interface Progress extends Ranged {
	state: "loading" | "live" | "stalled" | "complete" | "failed";
	failure?: string;
	recorded_time: number;
	finished: boolean;
}

interface Loss { start_time: number; end_time: number; count: number; gap: boolean }

interface Info extends Progress {
	title: string; baseline: string | null; command: string; scope: string; view: string; host: string; system: string;
	origin_time: number; origin_wall_time: string | null;
	cpus: number; online_cpus: number; interval_ns: number;
	has_samples: boolean; has_scheduling: boolean; has_io: boolean;
	losses: Loss[];
}

interface Percentiles { p50_ns: number | null; p99_ns: number | null; max_ns: number | null; max_time: number | null }
interface Who { name: string; pid?: number | null; tid?: number | null; id?: number | null }

interface Group extends Who {
	run_ns: number; runnable_ns: number; blocked_ns: number; blocks: number; preemptions: number;
	io_bytes: number; delays: Percentiles;
}

interface Thread extends Group {
	id: number; pid: number; tid: number; process: string; start_time: number; end_time: number | null;
}

interface Groups<Row> extends Ranged { groups: Row[]; groups_count: number }

interface Wait extends Percentiles, Partial<Who> {
	wait: string; category: string; total_ns: number; count: number; max_id: number | null;
	call_path: string | null; stack: string | null;
}

interface Waits extends Ranged { waits: Wait[]; waits_count: number }

interface Requests extends Percentiles {
	reads: number; writes: number; flushes: number; failures: number;
	read_bytes: number; written_bytes: number; total_ns: number;
}

interface Device extends Requests { id: number; device: string }
interface Submitter extends Requests, Who { writeback: boolean }
interface Io extends Groups<Submitter> { devices: Device[] }

interface Neighbour { function: string; file: string; total_ns: number }
interface FunctionRow extends Neighbour { self_ns: number; called_from: string }
interface Functions extends Ranged { total_ns: number; functions: FunctionRow[]; functions_count: number }

interface FunctionDetail {
	self_ns: number; total_ns: number; callers: Neighbour[]; callees: Neighbour[];
	lines: { source: string; line: number | null; self_ns: number; total_ns: number }[];
}

interface Label { name: string; file: string; kind: string; key: string }

interface Flame extends Ranged {
	duration_ns: number; base_duration_ns?: number; samples: number; matching_ns?: number;
	labels: Label[];
	/** parent, label, total, self, runnable, blocked, base */
	boxes: number[][];
}

interface Box {
	label: Label; parent: Box | null; children: Box[]; depth: number;
	total: number; self: number; runnable: number; blocked: number;
	/** The baseline's time, scaled to the length of the selection. */
	base: number;
	/** Where it lies, in nanoseconds. */
	left: number; width: number;
}

interface Lane {
	peak: number; columns: string; leaders?: number[];
	/** start, length, shade, note, other thread, CPU */
	intervals?: number[][];
	/** time, note */
	samples?: number[][];
}

interface Timeline extends Ranged { notes: { what: string; where: string }[]; lanes: Record<string, Lane> }

interface Row {
	key: string; name: string; detail: string; lane?: string; thread?: Thread;
	/** The threads that a click selects. */
	ids: number[];
	heading?: boolean; member?: boolean;
}

interface HeatMap { bounds_ns: number[]; counts: number[][] }
interface Heat extends Ranged { column_times: number[]; run_queue: HeatMap; waits: HeatMap; io: HeatMap }

interface Crowd { description: string; tid: number | null; total_ns: number }
interface Doing { description: string; total_ns: number; stack?: string | null; call_path?: string }
interface Cause extends Crowd { doing: Doing[] }

interface Share extends Doing, Partial<Percentiles> {
	state: string; kind?: string; count?: number; causes?: Cause[]; behind?: Crowd[];
	functions?: { function: string; self_ns: number }[];
	interrupt_ns?: number; unfinished_ns?: number; unknown_ns?: number; skipped_ns?: number;
	device?: string; device_traffic?: { description: string; bytes: number }[];
}

interface Why extends Ranged { wall_ns: number; shares: Share[] }

interface Pane {
	element: HTMLElement;
	/** Asks for what the state now needs, and redraws. */
	update(): void;
}
