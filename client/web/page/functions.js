// The table of functions, and the callers, callees and lines of one.
import { Loader } from "./api.js";
import { lossNote, matchesSearch, searchField, showNotice, viewChoices } from "./controls.js";
import { button, el, emptyState, faint, fill } from "./dom.js";
import { count, counted, duration, percent, printable } from "./format.js";
import { profileView, scopeEdition, scopeQuery } from "./recording.js";
import { choose, state } from "./state.js";
import { Table } from "./table.js";

const MAX_ROWS = 5000;
const NEIGHBOURS = 12;

const views = viewChoices();
const search = searchField("Filter functions");
const summary = el("span", { class: "faint cut rest" });
const notice = el("div", { class: "pane" });
const side = el("div", { class: "detail", tabindex: "0" });
/** @type {Table<FunctionRow>} */
const table = new Table("Self", row => choose({ function: row.function === state.function ? "" : row.function }));
table.isSelected = row => row.function === state.function;
/** @type {Loader<Functions>} */
const loader = new Loader("functions", drawTable);
/** @type {Loader<FunctionDetail>} */
const detail = new Loader("function", drawDetail);
let look = "";

/** @param {string} path */
function shortName(path) {
	return path.slice(path.lastIndexOf("/") + 1);
}

function drawTable() {
	const { answer } = loader, rows = answer ? answer.functions.filter(row => matchesSearch(row.function)) : [];
	table.element.hidden = !showNotice(notice, loader, !rows.length &&
		(state.search ? "No function in this selection matches." : "There is no such time in this selection."));
	summary.textContent = "";
	if (!answer || table.element.hidden)
		return;
	/** @param {number} time */
	const format = time => `${duration(time)} ${percent(time, answer.total_ns).padStart(6, "\u2007")}`;
	const shade = loader.answered.view === "cpu" ? "running" : "wait";
	table.show([
		{ title: "Self", value: row => row.self_ns, format, shade, help: "As the innermost function" },
		{ title: "Total", value: row => row.total_ns, format, shade, help: "With all that it called" },
		{ title: "Function", value: row => row.function, wide: true },
		{ title: "File", value: row => shortName(row.file), tip: row => printable(row.file) },
		{ title: "Called mostly from", value: row => row.called_from, wide: true },
	], rows);
	const part = answer.functions.length < answer.functions_count ? `the largest ${count(answer.functions.length)} of ` : "";
	summary.textContent = `${duration(answer.total_ns)} in ${part}${counted(answer.functions_count, "function")}.` +
		lossNote(answer);
}

/** @param {string} heading @param {[number, Node][]} entries @param {number} whole */
function section(heading, entries, whole) {
	return entries.length ? [el("h3", {}, heading), ...entries.map(([time, name]) =>
		el("div", { class: "entry" }, el("span", { class: "amount" }, duration(time)),
			el("span", { class: "amount faint" }, percent(time, whole)), name))] : [];
}

/** @param {Neighbour[]} neighbours @returns {[number, Node][]} */
function linksTo(neighbours) {
	return neighbours.map(row =>
		[row.total_ns, button(printable(row.function), () => choose({ function: row.function }), { class: "link cut" })]);
}

function drawDetail() {
	const { answer, failure } = detail;
	if (!answer || failure) {
		fill(side, emptyState(failure));
		return;
	}
	const lines = answer.lines.filter(({ line }) => line).map(({ source, line, total_ns }) => /** @type {[number, Node]} */
		([total_ns, el("span", { class: "cut", title: printable(source) }, `${printable(shortName(source))}:${line}`)]));
	fill(side, el("h2", {}, printable(String(detail.answered.name))),
		faint(`${duration(answer.total_ns)} in all, ${duration(answer.self_ns)} itself`),
		...section("Called from", linksTo(answer.callers), answer.total_ns),
		...section("Calls", linksTo(answer.callees), answer.total_ns), ...section("Lines", lines, answer.total_ns));
}

/** @type {Pane} */
export const functionsPane = {
	element: el("div", { class: "pane" }, el("div", { class: "tools" }, views.element, search.element, summary),
		el("div", { class: "split" }, notice, table.element, side)),
	update() {
		views.show();
		search.show();
		const query = { ...scopeQuery(), view: profileView() };
		loader.want({ ...query, limit: MAX_ROWS }, scopeEdition());
		side.hidden = !state.function;
		if (state.function)
			detail.want({ ...query, name: state.function, limit: NEIGHBOURS }, scopeEdition());
		if (look !== [state.sort, state.search, state.function].join())
			drawTable();
		look = [state.sort, state.search, state.function].join();
	},
};
