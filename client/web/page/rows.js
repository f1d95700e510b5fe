// Which rows the timeline has, in which order.
import { counted, printable } from "./format.js";
import { offsetOf, recording } from "./recording.js";
import { state } from "./state.js";

// More CPUs than this start folded.
const CPUS_SHOWN = 8;

/**
 * The keys of the headings that the user has folded or unfolded.
 * @type {Set<string>}
 */
export const toggled = new Set();

/** @param {Thread[]} threads */
function busyTime(threads) {
	return threads.reduce((sum, thread) => sum + thread.run_ns + thread.runnable_ns, 0);
}

/** @param {Thread} a @param {Thread} b */
function byStart(a, b) {
	return a.start_time - b.start_time || a.tid - b.tid;
}

/** @param {Thread} thread @param {Span} span */
function isListed(thread, [since, until]) {
	const words = `${thread.name} ${thread.tid} ${thread.process} ${thread.pid}`.toLowerCase();
	const isAlive = offsetOf(thread.start_time) <= until && (!thread.end_time || offsetOf(thread.end_time) >= since);
	return words.includes(state.filter.trim().toLowerCase()) && (isAlive || state.ids.includes(thread.id));
}

/** @param {Span} span */
function processesIn(span) {
	/** @type {Map<number, Thread[]>} */
	const byPid = new Map();
	for (const thread of recording.threads.filter(each => isListed(each, span))) {
		const siblings = byPid.get(thread.pid) || [];
		siblings.push(thread);
		byPid.set(thread.pid, siblings);
	}
	// Within a process, threads keep their places while figures change.
	const processes = [...byPid.values()].map(threads => ({ threads: threads.sort(byStart), busy: busyTime(threads) }));
	for (const { threads } of processes) {
		if (state.order === "busy" && threads.length > 16)
			threads.sort((a, b) => busyTime([b]) - busyTime([a]));
	}
	return processes.sort((a, b) => state.order === "start" ? byStart(a.threads[0], b.threads[0]) : b.busy - a.busy);
}

/** @param {Thread} thread @param {boolean} member @returns {Row} */
function threadRow(thread, member) {
	const lane = `t${thread.id}`;
	return { key: lane, lane, name: printable(thread.name), detail: String(thread.tid || ""), thread, ids: [thread.id], member };
}

/** @returns {Row[]} */
function cpuRows() {
	const { cpus, online_cpus } = recording.info;
	const rows = Array.from({ length: online_cpus ? cpus : 0 }, (_, cpu) =>
		({ key: `c${cpu}`, lane: `c${cpu}`, name: `CPU ${cpu}`, detail: "", ids: [], member: cpus > CPUS_SHOWN }));
	if (rows.length <= CPUS_SHOWN)
		return rows;
	const isOpen = toggled.has("cpus");
	const heading = { key: "cpus", name: `${isOpen ? "▾" : "▸"} CPUs`, detail: String(cpus), ids: [], heading: true };
	return [heading, ...isOpen ? rows : []];
}

/** @param {Span} span in view @returns {Row[]} */
export function rowsFor(span) {
	const rows = cpuRows();
	for (const { id, device } of recording.devices)
		rows.push({ key: `d${id}`, lane: `d${id}`, name: printable(device), detail: "requests", ids: [] });
	for (const { threads } of processesIn(span)) {
		const { pid, process } = threads[0];
		if (threads.length > 1) {
			rows.push({ key: `p${pid}`, name: printable(process), detail: `${pid} · ${counted(threads.length, "thread")}`,
				ids: threads.map(thread => thread.id), heading: true });
		}
		for (const thread of threads)
			rows.push(threadRow(thread, threads.length > 1));
	}
	const hidden = recording.threadCount - recording.threads.length;
	if (hidden > 0)
		rows.push({ key: "more", name: "", detail: `and ${counted(hidden, "quieter thread")}`, ids: [] });
	return rows;
}
