// The rows of the timeline. Only those in sight are asked for, labelled and drawn.
import { Loader } from "./api.js";
import { drawGrid, drawLosses, drawSelection } from "./axis.js";
import { byId, clamp, el, faint, fill, oncePerFrame, prepareCanvas, scrollToRow, showTooltip } from "./dom.js";
import { duration } from "./format.js";
import { selectsRanges, zoomsByWheel } from "./gestures.js";
import { columnAt, describePoint, intervalAt } from "./inspect.js";
import { IO, Scale, drawArrow, drawLane } from "./lanes.js";
import { isLive, offsetOf, recording, reveal, spanQuery, viewSpan, wholeSpan } from "./recording.js";
import { rowsFor, toggled } from "./rows.js";
import { choose, state } from "./state.js";
import { colors, threadColor } from "./theme.js";
import { drawHead, startHead, updateHead } from "./timeline_head.js";

const ROW = 19; // as in style.css
const ROWS_AHEAD = 8;
const MAX_LANES = 200;
// More arrows than one in this many pixels would hide the lanes.
const PIXELS_PER_ARROW = 14;

const scroller = byId("tracks");
const labels = byId("labels");
const canvas = el("canvas");
const redraw = oncePerFrame(draw);

/** @type {Loader<Timeline>} */
const loader = new Loader("timeline", redraw);
/** @type {Row[]} */
let rows = [];
let rowsAreFor = "";
/** @type {Thread[]} */
let rowsAreOf = [];
let cursor = "";
let labelled = "";
let shownIds = "";
/** @type {{x: number, y: number} | null} */
let pointer = null;

/** Where keys zoom, from 0 to 1 across the view. */
export function zoomAnchor() {
	return pointer ? pointer.x / canvas.clientWidth : 0.5;
}

function currentScale() {
	return new Scale(viewSpan(), canvas.clientWidth);
}

/** The places of the first row in sight and of the one after the last, rounded out to `step`. */
function inSight(step = 1) {
	const first = Math.floor(scroller.scrollTop / ROW / step) * step;
	const end = Math.ceil((scroller.scrollTop + scroller.clientHeight) / ROW / step) * step;
	return [Math.min(first, rows.length), Math.min(end, rows.length, first + MAX_LANES)];
}

/** @param {Row} row */
function isSelected(row) {
	return row.ids.length > 0 && row.ids.every(id => state.ids.includes(id));
}

/** @param {number} y on the canvas @returns {Row | undefined} */
function rowAt(y) {
	return rows[Math.floor((y + scroller.scrollTop) / ROW)];
}

/** @param {Row} row @param {number} place */
function labelOf(row, place) {
	const classes = ["label", row.heading && "heading", row.member && "member", row.key === cursor && "cursor"];
	const swatch = row.thread && el("span", { class: "swatch" });
	const label = el("div", { id: `row-${row.key}`, class: classes.filter(Boolean).join(" "), role: "option",
		"aria-selected": String(isSelected(row)), title: `${row.name} ${row.detail}` },
	swatch, el("span", { class: "cut" }, row.name), faint(row.detail),
	row.thread && el("span", { class: "faint figure", title: "CPU time in all" }, duration(row.thread.run_ns)));
	if (swatch)
		swatch.style.background = threadColor(row.ids[0]);
	label.style.top = `${place * ROW}px`;
	return label;
}

function drawLabels() {
	const [first, end] = inSight(ROWS_AHEAD);
	const look = [first, cursor, state.ids, rows.slice(first, end).map(row => [row.key, row.name, row.detail]),
		recording.threads.reduce((sum, thread) => sum + thread.run_ns, 0)].join();
	if (look === labelled)
		return;
	labelled = look;
	fill(labels, ...rows.slice(first, end).map((row, i) => labelOf(row, first + i)));
	scroller.setAttribute("aria-activedescendant", `row-${cursor}`);
}

/**
 * The wake-ups that end a wait in view.
 * @param {Timeline} answer @param {Scale} scale
 */
function wakeUps(answer, scale) {
	const places = new Map(rows.map((row, place) => [row.thread ? row.thread.id : NaN, place]));
	const arrows = [];
	for (const [id, to] of places) {
		for (const [start, length, shade, , waker] of (answer.lanes[`t${id}`] || {}).intervals || []) {
			const x = scale.x(offsetOf(answer.start_time) + start + length), from = places.get(waker);
			if (shade >= IO && from !== undefined && from !== to && x >= 0 && x <= scale.width)
				arrows.push({ x, from, to, ids: [id, waker], left: x - length * scale.perNs });
		}
	}
	return arrows;
}

/**
 * Shows all arrows, else those of the selected threads, else the one under the pointer.
 * @param {import("./lanes.js").Sheet} sheet
 */
function drawWakeUps({ pen, scale, answer }) {
	const all = wakeUps(answer, scale), at = pointer, pointed = at && rowAt(at.y);
	const hovered = all.filter(({ x, left, to }) => at && rows[to] === pointed && left <= at.x && at.x <= x);
	const selected = all.filter(({ ids }) => ids.some(id => state.ids.includes(id)));
	// A lane that is too dense has no intervals, and a few arrows from the others would mislead.
	const threads = rows.slice(...inSight()).filter(row => row.thread);
	/** @param {Row[]} some */
	const areKnown = some => some.every(row => (answer.lanes[row.key] || {}).intervals);
	const shown = [areKnown(threads) && all, areKnown(threads.filter(isSelected)) && selected]
		.find(arrows => arrows && arrows.length <= scale.width / PIXELS_PER_ARROW) || [];
	/** @param {number} place */
	const middle = place => clamp((place + 0.5) * ROW - scroller.scrollTop, -ROW, scroller.clientHeight + ROW);
	for (const arrow of [...shown, ...hovered]) {
		pen.fillStyle = pen.strokeStyle = hovered.includes(arrow) ? colors.accent : `${colors.text}b0`;
		drawArrow(pen, Math.round(arrow.x) + 0.5, middle(arrow.from), middle(arrow.to));
	}
	canvas.dataset.arrows = String(shown.length);
}

function draw() {
	const { pen, width, height } = prepareCanvas(canvas);
	const scale = currentScale(), { answer } = loader, [first, end] = inSight();
	drawGrid(pen, scale, height);
	rows.slice(first, end).forEach((row, i) => {
		const top = Math.round((first + i) * ROW - scroller.scrollTop);
		if (row.thread && isSelected(row)) {
			pen.fillStyle = `${colors.accent}55`;
			pen.fillRect(0, top, width, ROW);
		}
		if (answer && row.lane && answer.lanes[row.lane])
			drawLane({ pen, scale, answer }, answer.lanes[row.lane], top + 2, ROW - 4);
	});
	if (answer)
		drawWakeUps({ pen, scale, answer });
	drawLosses(pen, scale, height);
	drawSelection(pen, scale, height, false);
	const notice = loader.failure && recording.connected ? loader.failure
		: answer && !rows.some(row => row.thread) && !loader.asking
			? `No thread ${state.filter ? "matches the filter" : "is alive here"}.` : "";
	pen.fillStyle = colors.faint;
	pen.fillText(notice, 12, Math.min((rows.length + 1) * ROW, height - ROW));
	drawLabels();
	drawHead(answer);
	canvas.dataset.until = answer ? String(answer.end_time) : "";
}

/** Live rows stay put under the pointer, unless the user changes them. */
function updateRows() {
	const wanted = [state.view, state.filter, state.order, state.ids, [...toggled], recording.devices.length].join("|");
	const isHeld = isLive() && rowsAreOf.length > 0 && scroller.matches(":hover");
	if (wanted === rowsAreFor && (isHeld || rowsAreOf === recording.threads))
		return;
	rowsAreFor = wanted;
	rowsAreOf = recording.threads;
	rows = rowsFor(viewSpan());
	labels.style.height = `${rows.length * ROW}px`;
}

/** A recording with few threads leaves the room to the panes. */
function fitHeight() {
	const { style, offsetHeight } = byId("timeline");
	if (style.height || recording.info.state !== "complete" || !recording.threads.length || state.filter)
		return;
	const spare = scroller.clientHeight - (rowsFor(wholeSpan()).length + 1.5) * ROW;
	style.height = spare > 0 ? `${offsetHeight - spare}px` : `${100 * offsetHeight / innerHeight}%`;
}

/** A thread that was selected elsewhere comes into sight. */
function followSelection() {
	const place = rows.findIndex(row => row.thread && isSelected(row));
	const [first, end] = inSight();
	if (shownIds !== state.ids.join() && place >= 0 && !rows.slice(first, end).some(isSelected))
		scroller.scrollTop = place * ROW - scroller.clientHeight / 3;
	shownIds = place >= 0 ? state.ids.join() : "";
}

export function updateTimeline() {
	if (!canvas.clientWidth)
		return;
	fitHeight();
	updateRows();
	followSelection();
	const [first, end] = inSight(ROWS_AHEAD), span = viewSpan(), columns = canvas.clientWidth;
	const lanes = ["total", ...rows.slice(first, end).map(row => row.lane).filter(Boolean)].join();
	const isPast = span[1] < offsetOf(recording.info.end_time) && recording.connected;
	loader.want({ ...spanQuery(span), lanes, columns, intervals: columns }, isPast ? -1 : recording.info.end_time);
	updateHead();
	redraw();
}

/** @param {Row} row @param {{ctrlKey?: boolean, metaKey?: boolean, shiftKey?: boolean}} keys */
function select(row, { ctrlKey, metaKey, shiftKey }) {
	const places = [rows.findIndex(each => each.key === cursor), rows.indexOf(row)].sort((a, b) => a - b);
	cursor = row.key;
	if (row.key === "cpus" && !toggled.delete(row.key))
		toggled.add(row.key);
	if (!row.ids.length)
		updateTimeline();
	else if (shiftKey && places[0] >= 0)
		choose({ ids: rows.slice(places[0], places[1] + 1).flatMap(each => each.thread ? each.ids : []) });
	else if (ctrlKey || metaKey)
		choose({ ids: [...state.ids.filter(id => !row.ids.includes(id)), ...isSelected(row) ? [] : row.ids] });
	else
		choose({ ids: row.ids });
}

/**
 * On a CPU, a click selects the thread that ran.
 * @param {PointerEvent} event
 */
function clickCanvas(event) {
	const row = rowAt(event.offsetY), { answer } = loader;
	const lane = row && answer && answer.lanes[row.lane || ""];
	if (!lane || !lane.leaders) {
		if (row)
			select(row, event);
		return;
	}
	const interval = intervalAt(answer, lane, currentScale(), event.offsetX);
	const id = interval ? interval[4] : lane.leaders[columnAt(answer, lane, currentScale().time(event.offsetX))];
	if (id > 0)
		choose({ ids: [id] });
}

/** @param {MouseEvent} event */
function zoomToPoint(event) {
	const row = rowAt(event.offsetY), { answer } = loader, scale = currentScale();
	const lane = row && answer && answer.lanes[row.lane || ""];
	const interval = lane && intervalAt(answer, lane, scale, event.offsetX);
	if (interval)
		reveal([offsetOf(answer.start_time) + interval[0], offsetOf(answer.start_time) + interval[0] + interval[1]]);
	else
		reveal([scale.time(event.offsetX - 40), scale.time(event.offsetX + 40)]);
}

/** @param {PointerEvent} event */
function hover(event) {
	const row = rowAt(event.offsetY), { answer } = loader;
	pointer = { x: event.offsetX, y: event.offsetY };
	const lines = row && row.lane && answer && !event.buttons
		? describePoint(answer, row.lane, currentScale(), event.offsetX) : [];
	showTooltip(event, row && lines.length ? [...lines, faint(`${row.name} ${row.detail}`)] : []);
	redraw();
}

/** @param {KeyboardEvent} event */
function takeKey(event) {
	const place = rows.findIndex(row => row.key === cursor), page = Math.floor(scroller.clientHeight / ROW);
	const move = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[event.key];
	if (move && rows.length) {
		const next = clamp(place + move, 0, rows.length - 1);
		cursor = rows[next].key;
		scrollToRow(scroller, next * ROW, ROW);
		redraw();
	} else if (place >= 0 && (event.key === "Enter" || event.key === " ")) {
		select(rows[place], { ctrlKey: event.key === " " });
	} else {
		return;
	}
	event.preventDefault();
}

export function startTimeline() {
	scroller.append(canvas);
	startHead();
	selectsRanges(canvas, clickCanvas);
	zoomsByWheel(canvas, true);
	canvas.addEventListener("dblclick", zoomToPoint);
	canvas.addEventListener("pointermove", hover);
	canvas.addEventListener("pointerleave", () => {
		pointer = null;
		showTooltip(null);
		redraw();
	});
	// A live page can replace a label between the press and the release.
	labels.addEventListener("pointerdown", event => {
		const row = rowAt(event.clientY - scroller.getBoundingClientRect().top);
		if (row && !event.button)
			select(row, event);
	});
	scroller.addEventListener("keydown", takeKey);
	scroller.addEventListener("scroll", updateTimeline);
	new ResizeObserver(updateTimeline).observe(scroller);
}
