// The top of the timeline: the whole recording in small, and the threads in use over the view.
import { Loader } from "./api.js";
import { drawGrid, drawLosses, drawSelection, drawTickLabels } from "./axis.js";
import { byId, oncePerFrame, prepareCanvas, showTooltip } from "./dom.js";
import { counted } from "./format.js";
import { movesView, selectsRanges, zoom, zoomsByWheel } from "./gestures.js";
import { describePoint } from "./inspect.js";
import { Scale, drawColumns } from "./lanes.js";
import { isLive, recording, reveal, viewSpan, wholeSpan } from "./recording.js";
import { adjust, choose, state } from "./state.js";
import { colors } from "./theme.js";

const AXIS_HEIGHT = 18;

const overviewCanvas = /** @type {HTMLCanvasElement} */ (byId("overview"));
const totalsCanvas = /** @type {HTMLCanvasElement} */ (byId("totals"));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const order = /** @type {HTMLSelectElement} */ (byId("order"));
const zoomToRange = /** @type {HTMLButtonElement} */ (byId("zoom-range"));

/** @type {Loader<Timeline>} */
const overview = new Loader("timeline", oncePerFrame(drawOverview));
/** @type {Timeline | null} */
let totals = null;

function drawOverview() {
	const { pen, width, height } = prepareCanvas(overviewCanvas);
	const scale = new Scale(wholeSpan(), width), { answer } = overview;
	pen.fillStyle = colors.panel;
	pen.fillRect(0, 0, width, height);
	if (answer)
		drawColumns({ pen, scale, answer }, answer.lanes.total, 3, height - 4);
	drawLosses(pen, scale, height);
	const [left, right] = viewSpan().map(time => Math.round(scale.nearX(time)));
	pen.fillStyle = colors.veil;
	pen.fillRect(0, 0, left, height);
	pen.fillRect(right, 0, width - right, height);
	pen.fillStyle = colors.line;
	pen.fillRect(0, height - 1, width, 1);
	pen.strokeStyle = colors.accent;
	if (left > 0 || right < width)
		pen.strokeRect(left + 0.5, 0.5, Math.max(right - left - 1, 2), height - 1);
}

/** @param {import("./lanes.js").Sheet} sheet @param {number} height */
function drawTotals(sheet, height) {
	const { pen, scale } = sheet, lane = sheet.answer.lanes.total, cpus = recording.info.online_cpus;
	const most = Math.max(Math.ceil(lane.peak - 0.01), 1), room = height - AXIS_HEIGHT;
	drawColumns(sheet, lane, AXIS_HEIGHT, room, lane.peak / most);
	if (cpus && cpus < most) {
		pen.fillStyle = colors.text;
		for (let x = 0; x < scale.width; x += 8)
			pen.fillRect(x, Math.round(height - room * cpus / most), 3, 1);
	}
	const text = `top: ${counted(most, "thread")}${cpus && cpus < most ? ` · dashes: ${counted(cpus, "CPU")}` : ""}`;
	pen.fillStyle = colors.veil;
	pen.fillRect(0, AXIS_HEIGHT, pen.measureText(text).width + 8, 15);
	pen.fillStyle = colors.text;
	pen.fillText(text, 4, AXIS_HEIGHT + 8);
}

/** @param {Timeline | null} answer for the view */
export function drawHead(answer) {
	const { pen, width, height } = prepareCanvas(totalsCanvas);
	const scale = new Scale(viewSpan(), width);
	totals = answer;
	drawGrid(pen, scale, height);
	if (answer)
		drawTotals({ pen, scale, answer }, height);
	drawLosses(pen, scale, height);
	drawTickLabels(pen, scale, AXIS_HEIGHT / 2 + 1);
	drawSelection(pen, scale, height, true);
	drawOverview();
}

export function updateHead() {
	overview.want({ lanes: "total", columns: Math.max(overviewCanvas.clientWidth, 1) }, recording.edition);
	filter.value = state.filter;
	order.value = state.order;
	zoomToRange.disabled = !state.range;
	byId("zoom-all").textContent = isLive() ? "Follow" : "All";
	byId("zoom-all").setAttribute("aria-pressed", String(isLive() && !state.view));
}

export function startHead() {
	movesView(overviewCanvas);
	selectsRanges(totalsCanvas, () => choose({ range: null }));
	zoomsByWheel(totalsCanvas, false);
	totalsCanvas.addEventListener("pointermove", event => {
		const scale = new Scale(viewSpan(), totalsCanvas.clientWidth);
		showTooltip(event, totals && !event.buttons ? describePoint(totals, "total", scale, event.offsetX) : []);
	});
	totalsCanvas.addEventListener("pointerleave", () => showTooltip(null));
	filter.addEventListener("input", () => adjust({ filter: filter.value }));
	order.addEventListener("change", () => choose({ order: order.value }));
	byId("zoom-in").addEventListener("click", () => zoom(0.5));
	byId("zoom-out").addEventListener("click", () => zoom(2));
	zoomToRange.addEventListener("click", () => state.range && reveal(state.range));
	byId("zoom-all").addEventListener("click", () => choose(isLive() ? { view: null, range: null } : { view: null }));
}
