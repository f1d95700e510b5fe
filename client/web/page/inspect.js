// What lies under the pointer in the timeline, in words.
import { el, faint } from "./dom.js";
import { counted, duration, moment, percent, printable, whoText } from "./format.js";
import { BLOCKED, IO, RUNNING, sharesOf } from "./lanes.js";
import { offsetOf, recording } from "./recording.js";

/** @typedef {import("./lanes.js").Scale} Scale */
/** @typedef {import("./dom.js").Child} Child */

const WOKEN_BY_INTERRUPT = -1, NOT_ENDED = -2;
const SHADE_NAMES = ["running", "runnable", "waiting for IO", "blocked"];

/**
 * A run too brief to point at wins over the wait beside it.
 * @param {Timeline} answer @param {Lane} lane @param {Scale} scale @param {number} x
 */
export function intervalAt(answer, lane, scale, x) {
	const time = scale.time(x) - offsetOf(answer.start_time), reach = 1.5 / scale.perNs;
	const near = (lane.intervals || []).filter(([start, length]) => start - reach <= time && time <= start + length + reach);
	return near.find(([, length, shade]) => shade === RUNNING && length < 2 * reach) ||
		near.find(([start, length]) => start <= time && time <= start + length);
}

/** @param {Timeline} answer @param {Lane} lane @param {number} time */
export function columnAt(answer, lane, time) {
	const share = (time - offsetOf(answer.start_time)) / (answer.end_time - answer.start_time);
	return share >= 0 && share < 1 ? Math.floor(share * sharesOf(lane).length / 4) : -1;
}

/** @param {number} id */
function threadText(id) {
	const thread = recording.byId.get(id);
	return thread ? whoText(thread) : "a thread outside the scope";
}

/** @param {string} where */
function pathLine(where) {
	return where && el("div", { class: "path" }, printable(where));
}

/** @param {Timeline} answer @param {Lane} lane @param {number[]} interval @returns {Child[]} */
function describeInterval(answer, lane, [start, length, shade, note, other, cpu]) {
	const { what, where } = answer.notes[note];
	const when = faint(`from ${moment(offsetOf(answer.start_time) + start, Math.max(length / 10, 1))}`);
	if (lane.leaders)
		return [`${threadText(other)} ran for ${duration(length)}`, when];
	const ending = other === NOT_ENDED ? "It had not ended." : shade === RUNNING ? `On CPU ${cpu}`
		: shade < IO ? `Then ran on CPU ${cpu}` : other === WOKEN_BY_INTERRUPT ? "Woken by an interrupt or a timer"
			: `Woken by ${threadText(other)}`;
	return [`${duration(length)} ${printable(what)}`, pathLine(where), ending, when];
}

/** @param {Lane} lane @param {number} column @param {string} key @returns {Child[]} */
function describeColumn(lane, column, key) {
	const shares = [...sharesOf(lane).slice(4 * column, 4 * column + 4)];
	/** @param {number} share */
	const mean = share => (share / 255 * lane.peak).toFixed(2);
	if (key[0] === "d")
		return [`${mean(shares[IO])} requests in flight`];
	if (key === "total")
		return ["Threads, on average", ...shares.map((share, shade) => share > 0 && `${mean(share)} ${SHADE_NAMES[shade]}`)];
	if (!lane.leaders)
		return shares.map((share, shade) => share > 0 && `${percent(share, 255)} ${SHADE_NAMES[shade]}`).filter(Boolean);
	const busy = Math.min(shares[RUNNING] + shares[BLOCKED], 255);
	return busy ? [`${percent(busy, 255)} busy`, `mostly ${threadText(lane.leaders[column])}`] : ["idle"];
}

/** @param {Timeline} answer @param {string} key of a lane @param {Scale} scale @param {number} x @returns {Child[]} */
export function describePoint(answer, key, scale, x) {
	const lane = answer.lanes[key], time = scale.time(x), reach = 3 / scale.perNs;
	if (!lane)
		return [];
	const interval = intervalAt(answer, lane, scale, x), column = columnAt(answer, lane, time);
	const lines = interval ? describeInterval(answer, lane, interval) : column < 0 ? [] : describeColumn(lane, column, key);
	const sample = (lane.samples || []).find(([at]) => Math.abs(offsetOf(answer.start_time) + at - time) < reach);
	if (sample && (!interval || interval[2] === RUNNING))
		lines.push("Sampled in", pathLine(answer.notes[sample[1]].where));
	const loss = recording.info.losses.find(each =>
		offsetOf(each.start_time) - reach <= time && time <= offsetOf(each.end_time) + reach);
	if (loss)
		lines.push(loss.gap ? "Nothing was recorded here." : `${counted(loss.count, "event")} lost here: states may be wrong.`);
	return lines;
}
