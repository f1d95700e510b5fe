// The panes of threads, waits and IO.
import { Loader } from "./api.js";
import { lossNote, showNotice } from "./controls.js";
import { el, menu } from "./dom.js";
import { bytes, count, counted, duration, printable, whoText } from "./format.js";
import { recording, revealWait, scopeEdition, scopeQuery } from "./recording.js";
import { choose, state } from "./state.js";
import { Table } from "./table.js";

/** @template Item @typedef {import("./table.js").Column<Item>} Column */

const MAX_ROWS = 5000;
const GROUPINGS = { thread: "By thread", process: "By process", command: "By command", cgroup: "By cgroup" };

/** @param {Partial<Who>} who */
function idsOf(who) {
	if (who.id)
		return [who.id];
	return recording.threads.filter(thread => who.pid ? thread.pid === who.pid : thread.process === who.name)
		.map(thread => thread.id);
}

/** @param {Partial<Who>} who */
function selectThreads(who) {
	choose({ ids: idsOf(who) });
}

/** @param {Query} query @returns {Column<Partial<Who>>} */
function whoColumn({ by }) {
	return { title: String(by).replace(/^./, letter => letter.toUpperCase()), value: whoText };
}

/**
 * @template Item
 * @param {string} prefix @param {(item: Item) => Percentiles} of @param {(item: Item) => number[]} ids
 * @returns {Column<Item>[]}
 */
function percentileColumns(prefix, of, ids) {
	return [
		{ title: `${prefix}p50`, value: item => of(item).p50_ns, format: duration },
		{ title: `${prefix}p99`, value: item => of(item).p99_ns, format: duration },
		{ title: `${prefix}max`, value: item => of(item).max_ns, format: duration,
			follow: item => revealWait(Number(of(item).max_time), Number(of(item).max_ns), ids(item)) },
	];
}

/** @param {number} shown @param {number} all @param {string} noun */
function extent(shown, all, noun) {
	return shown < all ? `The first ${count(shown)} of ${counted(all, noun)}.` : `${counted(all, noun)}.`;
}

/**
 * @template {Ranged} Answer
 * @param {object} plan
 * @param {string} plan.name in the API
 * @param {Record<string, string>} plan.groupings the first is the usual one
 * @param {HTMLElement[]} plan.sheets
 * @param {(answer: Answer) => string | false} plan.emptiness
 * @param {(answer: Answer, query: Query) => string} plan.show returns a summary
 * @param {Query} [plan.query] overrides the selection
 * @returns {Pane}
 */
function tablePane({ name, groupings, sheets, emptiness, show, query }) {
	const grouping = menu("Rows", groupings, by => choose({ by }));
	const summary = el("span", { class: "faint cut rest" });
	const notice = el("div", { class: "pane" });
	/** @type {Loader<Answer>} */
	const loader = new Loader(name, draw);
	let look = "";

	function draw() {
		const { answer } = loader, hasRows = showNotice(notice, loader, answer && emptiness(answer));
		sheets.forEach(sheet => sheet.toggleAttribute("hidden", !hasRows));
		summary.textContent = answer && hasRows ? show(answer, loader.answered) + lossNote(answer) : "";
	}

	return {
		element: el("div", { class: "pane" }, el("div", { class: "tools" }, grouping, summary), notice, ...sheets),
		update() {
			grouping.value = state.by in groupings ? state.by : Object.keys(groupings)[0];
			loader.want({ ...scopeQuery(), ...query, by: grouping.value, limit: MAX_ROWS }, scopeEdition());
			if (look !== `${state.sort} ${state.ids}`)
				draw();
			look = `${state.sort} ${state.ids}`;
		},
	};
}

/** @type {Table<Group>} */
const threads = new Table("Running", row => selectThreads(row));
threads.isSelected = row => state.ids.includes(row.id || 0);

/** @type {Column<Group>[]} */
const SCHEDULING_COLUMNS = [
	{ title: "Runnable", value: row => row.runnable_ns, format: duration, shade: "runnable", help: "Waiting for a CPU" },
	{ title: "Blocked", value: row => row.blocked_ns, format: duration, shade: "wait" },
	{ title: "Blocks", value: row => row.blocks, format: count },
	{ title: "Preempted", value: row => row.preemptions, format: count },
	...percentileColumns("Delay ", (/** @type {Group} */ row) => row.delays, idsOf),
];

// It lists all threads, since it is where they are selected.
export const threadsPane = tablePane({
	name: "threads", groupings: GROUPINGS, sheets: [threads.element], query: { ids: "" },
	emptiness: (/** @type {Groups<Group>} */ answer) => !answer.groups.length && "No thread was alive in this range.",
	show(answer, query) {
		const { has_scheduling, has_io } = recording.info;
		threads.show([
			{ ...whoColumn(query), wide: true },
			{ title: "Running", value: row => row.run_ns, format: duration, shade: "running" },
			...has_scheduling ? SCHEDULING_COLUMNS : [],
			...has_io ? [{ title: "IO", value: (/** @type {Group} */ row) => row.io_bytes, format: bytes }] : [],
		], answer.groups);
		return extent(answer.groups.length, answer.groups_count, "row") + (has_scheduling ? " A delay is a wait for a CPU." : "");
	},
});

/** @param {Wait} wait */
function waiterOf(wait) {
	return wait.max_id ? [wait.max_id] : [];
}

/** @type {Table<Wait>} */
const waits = new Table("Total", wait => choose({ ids: wait.name ? idsOf(wait) : waiterOf(wait) }));

export const waitsPane = tablePane({
	name: "waits", groupings: { stack: "By call site", ...GROUPINGS }, sheets: [waits.element],
	emptiness: (/** @type {Waits} */ answer) => !answer.waits.length && "No thread was blocked in this selection.",
	show(answer, query) {
		waits.show([
			...query.by === "stack" ? [] : [whoColumn(query)],
			{ title: "Blocked on", value: wait => wait.wait },
			{ title: "Kind", value: wait => wait.category, help: "Idle waits are for work, time or a child" },
			{ title: "Total", value: wait => wait.total_ns, format: duration, shade: "wait" },
			{ title: "Count", value: wait => wait.count, format: count },
			...percentileColumns("", (/** @type {Wait} */ wait) => wait, waiterOf),
			{ title: "In", value: wait => wait.call_path, wide: true,
				tip: wait => (wait.stack || "").split(";").map(printable).join("\n") },
		], answer.waits);
		return extent(answer.waits.length, answer.waits_count, "row");
	},
});

/** @type {Column<Requests>[]} */
const REQUEST_COLUMNS = [
	{ title: "Time", value: row => row.total_ns, format: duration, shade: "io", help: "The sum of the requests' latencies" },
	{ title: "Reads", value: row => row.reads, format: count },
	{ title: "Read", value: row => row.read_bytes, format: bytes },
	{ title: "Writes", value: row => row.writes, format: count },
	{ title: "Written", value: row => row.written_bytes, format: bytes },
	{ title: "Flushes", value: row => row.flushes, format: count },
	{ title: "Failed", value: row => row.failures, format: count },
	...percentileColumns("", (/** @type {Requests} */ row) => row, () => state.ids),
];

/** @type {Table<Device>} */
const devices = new Table("Time", null);
/** @type {Table<Submitter>} */
const submitters = new Table("Time", row => selectThreads(row));
devices.element.classList.add("short");

export const ioPane = tablePane({
	name: "io", groupings: GROUPINGS, sheets: [devices.element, submitters.element],
	emptiness: (/** @type {Io} */ answer) => !answer.devices.length &&
		"No block IO ended in this selection. Reads from the page cache, and writes that stay in it, reach no device.",
	show(answer, query) {
		devices.show([{ title: "Device", value: row => row.device, wide: true }, ...REQUEST_COLUMNS], answer.devices);
		submitters.show([{ ...whoColumn(query), value: row => whoText(row) + (row.writeback ? " (writeback)" : ""), wide: true },
			...REQUEST_COLUMNS], answer.groups);
		return extent(answer.groups.length, answer.groups_count, "submitter");
	},
});
