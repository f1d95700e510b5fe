// Draws the lanes of the timeline, from an answer that may be for another range than is in view.
import { clamp, writeFitted } from "./dom.js";
import { isExported } from "./exported.js";
import { printable, whoText } from "./format.js";
import { offsetOf, recording } from "./recording.js";
import { state } from "./state.js";
import { channels, colors, mix, theme, threadColor } from "./theme.js";

export const RUNNING = 0, RUNNABLE = 1, IO = 2, BLOCKED = 3;
const SHADES = /** @type {const} */ (["running", "runnable", "io", "blocked"]);

/** Maps time to pixels. */
export class Scale {
	/** @param {Span} span @param {number} width */
	constructor([since, until], width) {
		this.since = since;
		this.until = until;
		this.width = width;
		this.perNs = width / (until - since);
	}

	/** @param {number} time */
	x(time) {
		return (time - this.since) * this.perNs;
	}

	/**
	 * The same, but never far outside, where a canvas loses precision.
	 * @param {number} time
	 */
	nearX(time) {
		return clamp(this.x(time), -2, this.width + 2);
	}

	/** @param {number} x */
	time(x) {
		return this.since + x / this.perNs;
	}
}

/** @type {WeakMap<Lane, Uint8Array>} */
const decoded = new WeakMap();
/** @type {WeakMap<Lane, {look: string, image: HTMLCanvasElement}>} */
const images = new WeakMap();

/**
 * Four shares for each column, from 0 to 255.
 * @param {Lane} lane
 */
export function sharesOf(lane) {
	let shares = decoded.get(lane);
	if (!shares) {
		const text = atob(lane.columns);
		decoded.set(lane, shares = new Uint8Array(text.length));
		for (let i = 0; i < text.length; i++)
			shares[i] = text.charCodeAt(i);
	}
	return shares;
}

/**
 * On a CPU, selected threads stand out.
 * @param {number} id
 */
function colorOnCpu(id) {
	if (!id)
		return mix(colors.outside, colors.page, 0.45);
	return !state.ids.length || state.ids.includes(id) ? threadColor(id) : mix(threadColor(id), colors.page, 0.72);
}

/** @param {string} color */
function pixelOf(color) {
	return new Uint32Array(Uint8Array.of(...channels(color), 255).buffer)[0];
}

/**
 * The means of each `count` columns.
 * @param {Uint8Array} shares @param {number} count
 */
function merged(shares, count) {
	const means = new Float32Array(4 * Math.ceil(shares.length / 4 / count));
	shares.forEach((share, i) => {
		means[4 * Math.floor(i / 4 / count) + i % 4] += share / count;
	});
	return means;
}

/**
 * Stacks each column's shares from the bottom. Any activity gets a pixel.
 * @param {Lane} lane @param {number} height @param {number} gain @param {number} step columns in a pixel
 */
function paint(lane, height, gain, step) {
	const shares = step > 1 ? merged(sharesOf(lane), step) : sharesOf(lane), width = shares.length / 4;
	const picture = new ImageData(width, height), pixels = new Uint32Array(picture.data.buffer);
	const inks = SHADES.map(shade => pixelOf(shade === "blocked" && lane.leaders ? colorOnCpu(0) : colors[shade]));
	const leaderInks = new Map([...new Set(lane.leaders)].map(id => [id, pixelOf(id ? colorOnCpu(id) : colors.running)]));
	for (let x = 0; x < width; x++) {
		if (lane.leaders)
			inks[RUNNING] = leaderInks.get(lane.leaders.slice(x * step, (x + 1) * step).find(Boolean) || 0) || 0;
		let y = height, sum = 0;
		for (let shade = RUNNING; shade <= BLOCKED; shade++) {
			const share = shares[4 * x + shade];
			if (!share)
				continue;
			sum += share;
			const top = Math.max(Math.min(Math.round(height * (1 - sum * gain / 255)), y - 1), 0);
			while (y > top)
				pixels[--y * width + x] = inks[shade];
		}
	}
	const image = Object.assign(document.createElement("canvas"), { width, height });
	/** @type {CanvasRenderingContext2D} */ (image.getContext("2d")).putImageData(picture, 0, 0);
	return image;
}

/** @typedef {{pen: CanvasRenderingContext2D, scale: Scale, answer: Timeline}} Sheet */

/**
 * `gain` is the part of the height that the lane's peak gets.
 * @param {Sheet} sheet @param {Lane} lane @param {number} top @param {number} height
 */
export function drawColumns({ pen, scale, answer }, lane, top, height, gain = 1) {
	const since = offsetOf(answer.start_time), columnNs = (answer.end_time - answer.start_time) / (sharesOf(lane).length / 4);
	// An export has columns to zoom into. Shrinking their image would drop most, and what is brief with them.
	const step = isExported && columnNs ? Math.ceil(1 / (columnNs * scale.perNs)) : 1;
	const look = `${theme.dark} ${height} ${gain} ${step} ${lane.leaders ? state.ids : ""}`;
	let known = images.get(lane);
	if (!known || known.look !== look)
		images.set(lane, known = { look, image: paint(lane, Math.round(height * devicePixelRatio), gain, step) });
	const { image } = known;
	const columns = new Scale([since, since + image.width * step * columnNs], image.width);
	const first = clamp(columns.x(scale.since), 0, image.width), last = clamp(columns.x(scale.until), 0, image.width);
	const left = scale.x(columns.time(first)), right = scale.x(columns.time(last));
	if (last > first)
		pen.drawImage(image, first, 0, last - first, image.height, left, top, right - left, height);
}

/** @param {Timeline} answer @param {Lane} lane @param {number[]} interval */
function captionOf(answer, lane, [, , shade, note, other]) {
	if (lane.leaders) {
		const thread = recording.byId.get(other);
		return thread ? whoText(thread) : "";
	}
	const { what, where } = answer.notes[note];
	if (shade < IO)
		return SHADES[shade];
	return printable(where ? `${what.replace(/^blocked /, "")} · ${where.split(" > ").slice(-3).join(" > ")}` : what);
}

/** @param {Sheet} sheet @param {Lane} lane @param {number} top @param {number} height @param {number} narrowest */
function drawIntervals({ pen, scale, answer }, lane, top, height, narrowest) {
	const origin = offsetOf(answer.start_time);
	for (const interval of lane.intervals || []) {
		const [start, length, shade, , other] = interval;
		const left = scale.nearX(origin + start), width = scale.nearX(origin + start + length) - left;
		if (width < narrowest || left > scale.width || left + width < 0)
			continue;
		pen.fillStyle = lane.leaders ? colorOnCpu(other) : colors[SHADES[shade]];
		// Over columns a wait is painted already, and would cover the brief runs at its ends.
		if (!narrowest || shade !== BLOCKED || lane.leaders)
			pen.fillRect(left, top, shade === BLOCKED ? width : Math.max(width, 1), height);
		if (width > 56) {
			const isPale = lane.leaders ? state.ids.length && !state.ids.includes(other) : shade === BLOCKED;
			pen.fillStyle = isPale ? colors.faint : theme.dark || shade === RUNNABLE ? "#11141a" : "#ffffff";
			writeFitted(pen, captionOf(answer, lane, interval), Math.max(left, 0) + 4, top + height / 2 + 0.5, width - 10);
		}
	}
}

/**
 * Marks samples once they lie apart.
 * @param {Sheet} sheet @param {Lane} lane @param {number} top
 */
function drawSamples({ pen, scale, answer }, lane, top) {
	if (recording.info.interval_ns * scale.perNs < 8)
		return;
	pen.fillStyle = colors.text;
	for (const [time] of lane.samples || [])
		pen.fillRect(scale.nearX(offsetOf(answer.start_time) + time) - 1, top - 1, 2, 4);
}

/** @param {Sheet} sheet @param {Lane} lane @param {number} top @param {number} height */
export function drawLane(sheet, lane, top, height) {
	const { answer, scale } = sheet;
	const columnWidth = (answer.end_time - answer.start_time) * scale.perNs / (sharesOf(lane).length / 4);
	const isStretched = Boolean(lane.intervals) && columnWidth > 2;
	if (!isStretched)
		drawColumns(sheet, lane, top, height);
	drawIntervals(sheet, lane, top, height, isStretched ? 0 : 3);
	drawSamples(sheet, lane, top);
}

/** @param {CanvasRenderingContext2D} pen @param {number} x @param {number} from @param {number} to */
export function drawArrow(pen, x, from, to) {
	const sign = Math.sign(to - from), tip = to - sign * 3;
	pen.beginPath();
	pen.moveTo(x, from);
	pen.lineTo(x, tip - sign * 5);
	pen.stroke();
	pen.beginPath();
	pen.arc(x, from, 2, 0, 2 * Math.PI);
	pen.moveTo(x, tip);
	pen.lineTo(x - 3, tip - sign * 6);
	pen.lineTo(x + 3, tip - sign * 6);
	pen.fill();
}
