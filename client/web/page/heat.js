// Latency heat maps: time goes across, length goes up, and colour is how often.
import { Loader } from "./api.js";
import { drawGrid, drawLosses, drawTickLabels } from "./axis.js";
import { showNotice } from "./controls.js";
import { el, faint, fill, oncePerFrame, prepareCanvas, showTooltip } from "./dom.js";
import { isExported } from "./exported.js";
import { counted, duration, roundDuration, spanText } from "./format.js";
import { Scale } from "./lanes.js";
import { offsetOf, recording, reveal, scopeEdition, scopeQuery } from "./recording.js";
import { colors, mix, theme } from "./theme.js";

const COLUMNS = 160;
const LEFT = 62, RIGHT = 70, BOTTOM = 16, TOP = 4;
const MIN_ROWS = 10;

const MAPS = /** @type {const} */ ([
	["run_queue", "Waits for a CPU", "wait", "runnable"],
	["waits", "Blocked waits", "wait", "wait"],
	["io", "Block IO requests", "request", "io"],
]).map(([key, title, noun, color]) => {
	const caption = el("div"), canvas = el("canvas", { role: "img", "aria-label": `Heat map: ${title}` });
	return { key, title, noun, color, caption, canvas, element: el("div", { class: "heat" }, caption, canvas) };
});

const notice = el("div", { class: "pane" });
const sheet = el("div", { class: "sheet heats" }, ...MAPS.map(map => map.element));
const redraw = oncePerFrame(draw);
/** @type {Loader<Heat>} */
const loader = new Loader("heat", redraw);

/** @param {number[]} numbers */
function sum(numbers) {
	return numbers.reduce((total, number) => total + number, 0);
}

/** @param {Heat} answer @param {HeatMap} map @param {HTMLCanvasElement} canvas */
function layOut(answer, map, canvas) {
	const edges = [...answer.column_times, answer.end_time].map(offsetOf);
	const bottom = canvas.clientHeight - BOTTOM;
	return { edges, bottom, rowHeight: (bottom - TOP) / Math.max(map.bounds_ns.length - 1, MIN_ROWS),
		scale: new Scale([edges[0], Math.max(edges[edges.length - 1], edges[0] + 1)], canvas.clientWidth - LEFT - RIGHT) };
}

/**
 * Marks the powers of ten.
 * @param {CanvasRenderingContext2D} pen @param {number[]} bounds @param {ReturnType<layOut>} layout
 */
function drawLengths(pen, bounds, { bottom, rowHeight, scale }) {
	const low = bounds[0] || bounds[1], high = bounds[bounds.length - 1];
	const decades = Array.from({ length: 15 }, (_, power) => 10 ** power).filter(ns => ns >= low && ns <= high);
	let latest = Infinity;
	pen.textAlign = "right";
	for (const ns of decades.length ? decades : [low, high]) {
		const row = Math.max(bounds.findIndex(bound => bound >= ns), 1);
		const y = bottom - rowHeight * (row - (bounds[row] - ns) / (bounds[row] - bounds[row - 1]));
		pen.fillStyle = colors.grid;
		pen.fillRect(0, Math.round(y), scale.width, 1);
		pen.fillStyle = colors.faint;
		if (latest - y > 13)
			pen.fillText(decades.length ? roundDuration(ns) : duration(ns), -6, Math.max(latest = y, 6));
	}
	pen.textAlign = "left";
}

/** @param {Heat} answer @param {typeof MAPS[number]} map */
function drawMap(answer, { key, canvas, color }) {
	const { pen, height } = prepareCanvas(canvas), { bounds_ns, counts } = answer[key];
	const layout = layOut(answer, answer[key], canvas), { edges, bottom, rowHeight, scale } = layout;
	const usualWidth = (scale.until - scale.since) / counts.length;
	const rates = counts.map((column, i) => column.map(number => number * usualWidth / Math.max(edges[i + 1] - edges[i], 1)));
	const hottest = Math.log(1 + Math.max(...rates.map(column => Math.max(...column)), 12));
	const pale = mix(colors[color], colors.page, 0.72), deep = mix(colors[color], theme.dark ? "#ffffff" : "#000000", 0.6);
	pen.translate(LEFT, 0);
	drawGrid(pen, scale, bottom);
	drawLengths(pen, bounds_ns, layout);
	rates.forEach((column, i) => column.forEach((rate, row) => {
		const heat = 2 * Math.log(1 + rate) / hottest;
		const left = Math.round(scale.x(edges[i])), right = Math.round(scale.x(edges[i + 1]));
		const top = Math.round(bottom - (row + 1) * rowHeight);
		if (!rate)
			return;
		pen.fillStyle = heat < 1 ? mix(pale, colors[color], heat) : mix(colors[color], deep, heat - 1);
		pen.fillRect(left, top, Math.max(right - left, 1), Math.round(bottom - row * rowHeight) - top);
	}));
	const totals = counts[0].map((_, row) => sum(counts.map(column => column[row]))), most = Math.max(...totals);
	pen.fillStyle = colors[color];
	totals.forEach((total, row) => total &&
		pen.fillRect(scale.width + 6, bottom - (row + 1) * rowHeight, Math.max((RIGHT - 12) * total / most, 1), rowHeight));
	drawLosses(pen, scale, bottom);
	drawTickLabels(pen, scale, height - BOTTOM / 2);
}

function draw() {
	const { answer } = loader;
	sheet.hidden = !showNotice(notice, loader, false);
	if (!answer || sheet.hidden)
		return;
	for (const { key, title, noun, caption, canvas, element } of MAPS) {
		const total = sum(answer[key].counts.map(sum));
		const isRecorded = key === "io" ? recording.info.has_io : recording.info.has_scheduling;
		fill(caption, el("b", {}, title), total ? el("br") : " ",
			faint(total ? counted(total, noun) : isRecorded ? "None ended in this selection." : "They were not recorded."));
		canvas.hidden = element.classList.toggle("none", !total);
	}
	MAPS.filter(map => !map.canvas.hidden).forEach(map => drawMap(answer, map));
}

/** @param {typeof MAPS[number]} map @param {MouseEvent} event */
function cellUnder({ key, canvas }, event) {
	if (!loader.answer)
		return null;
	const { edges, bottom, rowHeight, scale } = layOut(loader.answer, loader.answer[key], canvas);
	const { counts, bounds_ns } = loader.answer[key];
	const column = edges.findIndex(edge => edge > scale.time(event.offsetX - LEFT)) - 1;
	const row = Math.floor((bottom - event.offsetY) / rowHeight);
	return column >= 0 && counts[column][row] ? { number: counts[column][row], lengths: bounds_ns.slice(row, row + 2),
		span: /** @type {Span} */ ([edges[column], edges[column + 1]]) } : null;
}

for (const map of MAPS) {
	map.canvas.addEventListener("pointermove", event => {
		const cell = cellUnder(map, event);
		showTooltip(event, cell ? [`${counted(cell.number, map.noun)} of ${cell.lengths.map(duration).join(" to ")}`,
			faint(`ended in ${spanText(cell.span)}; click to go there`)] : []);
	});
	map.canvas.addEventListener("pointerleave", () => showTooltip(null));
	map.canvas.addEventListener("click", event => {
		const cell = cellUnder(map, event);
		const range = cell && /** @type {Span} */ ([Math.max(cell.span[0] - cell.lengths[1], 0), cell.span[1]]);
		if (range)
			reveal(range, { range: isExported ? null : range });
	});
}
new ResizeObserver(redraw).observe(sheet);

/** @type {Pane} */
export const heatPane = {
	element: el("div", { class: "pane" }, notice, sheet),
	update() {
		loader.want({ ...scopeQuery(), columns: COLUMNS }, scopeEdition());
		redraw();
	},
};
