// The flame graph. Callers are on top, and the widest box of each row is on the left.
import { Loader } from "./api.js";
import { lossNote, searchField, showNotice, viewChoices } from "./controls.js";
import { button, el, faint, fill, menu, oncePerFrame, prepareCanvas, scrollToRow, showTooltip } from "./dom.js";
import { isExported } from "./exported.js";
import { BOX_HEIGHT, boxAt, buildBoxes, matchingTime, paintBox, pathTo, placeBoxes } from "./flame_boxes.js";
import { counted, duration, percent, printable, spanText } from "./format.js";
import { profileView, recording, scopeEdition, scopeQuery, scopeSpan, spanQuery } from "./recording.js";
import { choose, state } from "./state.js";
import { colors, theme } from "./theme.js";

/** @type {Record<string, string>} */
const EMPTY = {
	cpu: "No CPU samples fall in this selection. The threads may have been waiting: try Off-CPU or Wall.",
	offcpu: "No thread was blocked in this selection.",
	wall: "No thread was alive in this selection.",
};

const views = viewChoices();
const search = searchField("Search functions");
const invert = button("Inverted", toggleInverted, { title: "Put the innermost functions on top (I)" });
const kernel = button("Kernel", () => choose({ kernel: !state.kernel }), { title: "Show the kernel's frames" });
const roots = menu("Outermost row", { thread: "By thread", process: "By process", none: "Merged" },
	value => choose({ roots: value, focus: "" }));
const baseline = button("", toggleBaseline, { title: "Make the selection a baseline, then select another to compare (B)" });
const baseFile = button("", () => choose({ base: state.base === "file" ? "" : "file" }));
const summary = el("span", { class: "faint cut rest", id: "flame-summary" });
const canvas = el("canvas");
const spacer = el("div");
const scroller = el("div", { id: "flame", class: "scroller", tabindex: "0", role: "application", "aria-label": "Flame graph" },
	canvas, spacer);
const notice = el("div", { class: "pane" });
const reading = el("span", { class: "cut", id: "flame-reading", "aria-live": "polite" });
const details = button("Callers and lines", () => root && choose({ tab: "functions", function: boxAt(root, cursor).label.name }),
	{ class: "link" });
const redraw = oncePerFrame(draw);

/** @type {Loader<Flame>} */
const loader = new Loader("flame", () => {
	root = loader.answer && buildBoxes(loader.answer);
	redraw();
});
/** @type {Box | null} */
let root = null;
/** @type {ReturnType<placeBoxes>} */
let placed = [];
/** @type {Box | null} */
let hovered = null;
/** The path of the box that the keys move from. */
let cursor = "";
let look = "";

export function toggleInverted() {
	choose({ inverted: !state.inverted, focus: "" });
}

export function toggleBaseline() {
	const [start, end] = scopeSpan();
	if (!isExported) {
		choose(state.base === "range" ? { base: "", baseRange: null, baseIds: [] }
			: { base: "range", baseRange: [Math.round(start), Math.round(end)], baseIds: state.ids, tab: "flame" });
	}
}

function isDifferential() {
	return Boolean(loader.answer && loader.answer.base_duration_ns !== undefined);
}

/** @param {Box} box */
function figuresOf(box) {
	const running = box.total - box.runnable - box.blocked, view = loader.answered.view;
	const lines = [`${duration(box.total)}, ${percent(box.total, root ? root.total : 0)}` +
		(box.self ? `; self ${duration(box.self)}` : "")];
	if (view === "wall")
		lines.push(`${duration(running)} running, ${duration(box.runnable)} runnable, ${duration(box.blocked)} blocked`);
	if (isDifferential()) {
		const change = !box.base ? "new" : !box.total ? "gone"
			: `${box.total < box.base ? "−" : "+"}${percent(Math.abs(box.total - box.base), box.base)}`;
		lines.push(`${change}: the baseline has ${duration(box.base)} in as much time`);
	}
	return lines;
}

/** @param {Flame} answer @param {Box} top */
function summarise(answer, top) {
	const parts = [duration(top.total)];
	if (loader.answered.view === "cpu")
		parts.push(counted(answer.samples, "sample"));
	if (state.search && (answer.matching_ns !== undefined || !state.inverted))
		parts.unshift(`${percent(answer.matching_ns === undefined ? matchingTime(top) : answer.matching_ns, top.total)} match`);
	if (isDifferential())
		parts.unshift("red grew, blue shrank");
	return parts.join(" · ") + lossNote(answer);
}

/** @param {Box} box */
function showReading(box) {
	const facts = [printable(box.label.file), ...figuresOf(box)].filter(Boolean);
	fill(reading, printable(box.label.name), " ", faint(facts.join(" · ")));
	details.hidden = isExported || ["group", "mark"].includes(box.label.kind);
}

function draw() {
	const isEmpty = root && !root.width && EMPTY[String(loader.answered.view)];
	scroller.hidden = !showNotice(notice, loader, isEmpty);
	if (!root || !loader.answer || scroller.hidden) {
		[summary, reading].forEach(element => fill(element));
		details.hidden = true;
		return;
	}
	const { pen, width, height } = prepareCanvas(canvas);
	const focus = boxAt(root, state.focus), current = boxAt(root, cursor);
	const coloring = isDifferential() ? "change" : loader.answered.view === "cpu" ? "file" : "state";
	placed = placeBoxes(focus, width);
	spacer.style.height = `${(placed.reduce((deepest, { box }) => Math.max(deepest, box.depth), 0) + 1) * BOX_HEIGHT}px`;
	for (const place of placed) {
		const y = place.box.depth * BOX_HEIGHT - scroller.scrollTop;
		if (y < -BOX_HEIGHT || y > height)
			continue;
		pen.globalAlpha = place.box.depth < focus.depth ? 0.55 : 1;
		paintBox(pen, place, y, coloring);
		pen.strokeStyle = colors.text;
		if (place.box === hovered || (place.box === current && scroller.matches(":focus-visible")))
			pen.strokeRect(place.x + 0.5, y + 0.5, Math.max(place.width - 2, 1), BOX_HEIGHT - 2);
	}
	pen.globalAlpha = 1;
	summary.textContent = summarise(loader.answer, root);
	showReading(current);
}

/** @param {MouseEvent} event */
function boxUnder({ offsetX, offsetY }) {
	const depth = Math.floor((offsetY + scroller.scrollTop) / BOX_HEIGHT);
	const place = placed.find(({ box, x, width }) => box.depth === depth && x <= offsetX && offsetX < x + width);
	return place ? place.box : null;
}

/** @param {Box} box */
function zoomTo(box) {
	cursor = pathTo(box);
	choose({ focus: cursor });
}

/** @param {KeyboardEvent} event */
function takeKey(event) {
	if (!root)
		return;
	const box = boxAt(root, cursor), focus = boxAt(root, state.focus);
	const row = placed.filter(place => place.box.depth === box.depth).sort((a, b) => a.x - b.x).map(place => place.box);
	const below = box.children.find(child => placed.some(place => place.box === child));
	const at = row.indexOf(box);
	const moves = { ArrowUp: box.parent, ArrowDown: below, ArrowLeft: row[at - 1], ArrowRight: row[at + 1] };
	if (event.key in moves) {
		const next = moves[/** @type {keyof moves} */ (event.key)] || box;
		cursor = pathTo(next);
		scrollToRow(scroller, next.depth * BOX_HEIGHT, BOX_HEIGHT);
		redraw();
	} else if (event.key === "Enter" || event.key === "Backspace") {
		zoomTo(event.key === "Enter" ? box : focus.parent || root);
	} else {
		return;
	}
	event.preventDefault();
}

canvas.addEventListener("pointermove", event => {
	hovered = boxUnder(event);
	showTooltip(event, !hovered ? []
		: [printable(hovered.label.name).slice(0, 600), ...figuresOf(hovered), faint(printable(hovered.label.file))]);
	redraw();
});
canvas.addEventListener("pointerleave", () => {
	hovered = null;
	showTooltip(null);
	redraw();
});
canvas.addEventListener("click", event => {
	const box = boxUnder(event);
	if (box)
		zoomTo(box);
});
scroller.addEventListener("keydown", takeKey);
["scroll", "focus", "blur"].forEach(name => scroller.addEventListener(name, redraw));
new ResizeObserver(redraw).observe(scroller);

/** @returns {Query} */
function baseQuery() {
	if (state.base === "range" && state.baseRange)
		return { base: "range", ...spanQuery(state.baseRange, "base_"), base_ids: state.baseIds.join() };
	return state.base === "file" && recording.info.baseline ? { base: "file" } : {};
}

function showTools() {
	views.show();
	search.show();
	roots.value = state.roots;
	invert.setAttribute("aria-pressed", String(state.inverted));
	kernel.setAttribute("aria-pressed", String(state.kernel));
	baseline.setAttribute("aria-pressed", String(state.base === "range"));
	baseline.textContent = state.base === "range" && state.baseRange ? `Against ${spanText(state.baseRange)} ×` : "Set baseline";
	baseFile.setAttribute("aria-pressed", String(state.base === "file"));
	baseFile.textContent = `Against ${printable(recording.info.baseline || "")}`;
	baseFile.hidden = !recording.info.baseline;
	kernel.hidden = roots.hidden = baseline.hidden = isExported;
}

/** @type {Pane} */
export const flamePane = {
	element: el("div", { class: "pane" },
		el("div", { class: "tools" }, views.element, invert, kernel, roots, search.element, baseline, baseFile, summary),
		notice, scroller, el("div", { class: "foot" }, reading, details)),
	update() {
		showTools();
		if (!cursor.startsWith(state.focus) && !state.focus.startsWith(cursor))
			cursor = state.focus;
		loader.want({ ...scopeQuery(), ...baseQuery(), view: profileView(), roots: state.roots, inverted: Number(state.inverted),
			kernel: Number(state.kernel), focus: state.focus, search: state.search }, scopeEdition());
		if (look !== [state.focus, state.search, theme.dark].join())
			redraw();
		look = [state.focus, state.search, theme.dark].join();
	},
};
