// The time axis, and what is drawn across all lanes: losses, the baseline and the selected range.
import { duration, moment, roundDuration } from "./format.js";
import { offsetOf, recording } from "./recording.js";
import { state } from "./state.js";
import { colors } from "./theme.js";

/** @typedef {import("./lanes.js").Scale} Scale */

const TICK_PIXELS = 110;

/** @param {Scale} scale */
function ticksOf(scale) {
	const least = Math.max(TICK_PIXELS / scale.perNs, 1), power = 10 ** Math.floor(Math.log10(least));
	const step = power * ([1, 2, 5].find(factor => factor * power >= least) || 10);
	const times = [];
	for (let time = Math.ceil(scale.since / step) * step; time <= scale.until; time += step)
		times.push(time);
	return { step, times };
}

/**
 * Where times have many digits, only the first is spelled out.
 * @param {CanvasRenderingContext2D} pen @param {Scale} scale @param {number} y
 */
export function drawTickLabels(pen, scale, y) {
	const { step, times } = ticksOf(scale);
	pen.fillStyle = colors.faint;
	for (const time of times) {
		const text = step < 1e6 && time > times[0] ? `+${roundDuration(time - times[0])}` : moment(time, step);
		if (scale.x(time) + 4 + pen.measureText(text).width < scale.width)
			pen.fillText(text, scale.x(time) + 4, y);
	}
}

/** @param {CanvasRenderingContext2D} pen @param {Scale} scale @param {number} height */
export function drawGrid(pen, scale, height) {
	pen.fillStyle = colors.grid;
	for (const time of ticksOf(scale).times)
		pen.fillRect(Math.round(scale.x(time)), 0, 1, height);
}

/** @param {CanvasRenderingContext2D} pen @param {Scale} scale @param {number} height */
export function drawLosses(pen, scale, height) {
	for (const loss of recording.info.losses) {
		const left = scale.nearX(offsetOf(loss.start_time));
		const width = Math.max(scale.nearX(offsetOf(loss.end_time)) - left, 2);
		pen.fillStyle = `${colors.bad}30`;
		pen.fillRect(left, 0, width, height);
		pen.fillStyle = colors.bad;
		pen.fillRect(left, 0, width, 2);
	}
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Scale} scale
 * @param {Span} span
 * @param {string} text
 * @param {string} color
 */
function drawFlag(pen, scale, [start, end], text, color) {
	const left = scale.nearX(start), right = scale.nearX(end), width = pen.measureText(text).width + 12;
	if (right < 0 || left > scale.width)
		return;
	pen.fillStyle = color;
	pen.fillRect(left, 15, right - left, 2);
	pen.fillRect((left + right - width) / 2, 1, width, 16);
	pen.fillStyle = colors.page;
	pen.fillText(text, (left + right - width) / 2 + 6, 9.5);
}

/** @param {CanvasRenderingContext2D} pen @param {Scale} scale @param {number} height @param {boolean} hasFlags */
export function drawSelection(pen, scale, height, hasFlags) {
	if (state.range) {
		const left = Math.round(scale.nearX(state.range[0])), right = Math.round(scale.nearX(state.range[1]));
		pen.fillStyle = colors.veil;
		pen.fillRect(0, 0, left, height);
		pen.fillRect(right, 0, scale.width - right, height);
		pen.fillStyle = colors.accent;
		pen.fillRect(left, 0, 1, height);
		pen.fillRect(right, 0, 1, height);
	}
	if (hasFlags && state.base === "range" && state.baseRange)
		drawFlag(pen, scale, state.baseRange, "baseline", colors.faint);
	if (hasFlags && state.range)
		drawFlag(pen, scale, state.range, duration(state.range[1] - state.range[0]), colors.accent);
}
