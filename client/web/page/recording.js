// What is known of the recording as a whole, and which part of it is meant.
import { Loader, ask } from "./api.js";
import { clamp } from "./dom.js";
import { isExported } from "./exported.js";
import { adjust, announce, choose, state } from "./state.js";

const LIVE_WINDOW_NS = 20e9;
const NARROWEST_NS = 200;
const MAX_THREADS = isExported ? 200 : 5000;
// While a recording grows, the timeline follows at once, and all else this often.
const SETTLE_MS = 1000;

export const recording = {
	info: /** @type {Info} */ ({}),
	connected: true,
	/** @type {Thread[]} */
	threads: [],
	threadCount: 0,
	/** @type {Map<number, Thread>} */
	byId: new Map(),
	/** @type {Device[]} */
	devices: [],
	/** The end that tables and graphs go up to. */
	settledEnd: 0,
	/** Counts the times that it has moved. */
	edition: 0,
};

/** @type {Loader<Groups<Thread>>} */
const threads = new Loader("threads", () => {
	if (!threads.answer)
		return;
	recording.threads = threads.answer.groups.slice(0, MAX_THREADS);
	recording.threadCount = threads.answer.groups_count;
	recording.byId = new Map(recording.threads.map(thread => [thread.id, thread]));
	announce();
});

/** @type {Loader<Io>} */
const devices = new Loader("io", () => {
	recording.devices = devices.answer ? [...devices.answer.devices].sort((a, b) => a.id - b.id) : [];
	announce();
});

/**
 * From the clock of events to the time since the origin.
 * @param {number} time
 */
export function offsetOf(time) {
	return time - recording.info.origin_time;
}

export function isLive() {
	return recording.info.state === "live" || recording.info.state === "stalled";
}

/** @returns {Span} */
export function wholeSpan() {
	const { info } = recording;
	const start = offsetOf(info.start_time);
	return [start, Math.max(offsetOf(info.state === "loading" ? info.recorded_time : info.end_time), start + 1)];
}

/** @returns {Span} */
export function viewSpan() {
	const [start, end] = wholeSpan();
	return state.view || [isLive() ? Math.max(start, end - LIVE_WINDOW_NS) : start, end];
}

/**
 * What the tables and graphs describe.
 * @returns {Span}
 */
export function scopeSpan() {
	if (state.range || state.view)
		return /** @type {Span} */ (state.range || state.view);
	return isLive() ? [Math.max(recording.settledEnd - LIVE_WINDOW_NS, 0), recording.settledEnd] : wholeSpan();
}

/** @param {Span} span @returns {Query} */
export function spanQuery([since, until], prefix = "") {
	return { [`${prefix}since`]: `${Math.floor(since)}ns`, [`${prefix}until`]: `${Math.ceil(until)}ns` };
}

/** @returns {Query} */
export function scopeQuery() {
	return { ...spanQuery(scopeSpan()), ids: state.ids.join() };
}

/** An answer about the past stays true, once its names have come. */
export function scopeEdition() {
	return recording.info.state !== "loading" && scopeSpan()[1] < recording.settledEnd - 2e9 && recording.connected
		? -1 : recording.edition;
}

/**
 * Keeps a span inside the recording.
 * @param {Span} span @returns {Span | null}
 */
function fitted([start, end]) {
	const [first, last] = wholeSpan();
	const length = Math.round(clamp(end - start, NARROWEST_NS, last - first));
	const left = Math.round(clamp((start + end - length) / 2, first, last - length));
	return length >= last - first && !isLive() ? null : [left, left + length];
}

/** @param {Span} span */
export function moveView(span) {
	adjust({ view: fitted(span) });
}

/**
 * Shows a span with a margin.
 * @param {Span} span @param {Partial<typeof state>} changes
 */
export function reveal([start, end], changes = {}) {
	const margin = (end - start) * 0.15;
	choose({ view: fitted([start - margin, end + margin]), ...changes });
}

/**
 * Shows and selects one wait.
 * @param {number} time @param {number} length @param {number[]} ids
 */
export function revealWait(time, length, ids) {
	const range = /** @type {Span} */ ([Math.max(offsetOf(time), 0), offsetOf(time) + Math.max(length, 1)]);
	reveal(range, { range: isExported ? null : range, ids });
}

/** The profile view that was chosen, if the recording has it. */
export function profileView() {
	const views = profileViews();
	return [state.profile, recording.info.view].find(view => views.includes(view)) || views[0] || "cpu";
}

export function profileViews() {
	const { has_samples, has_scheduling } = recording.info;
	return [...has_samples ? ["cpu"] : [], ...has_scheduling ? ["offcpu", "wall"] : []];
}

let settledAt = 0;
let settleTimer = 0;

function settle() {
	clearTimeout(settleTimer);
	settleTimer = 0;
	settledAt = performance.now();
	recording.settledEnd = offsetOf(recording.info.end_time);
	recording.edition++;
	threads.want({ by: "thread", limit: MAX_THREADS }, recording.edition);
	if (recording.info.has_io)
		devices.want({ by: "thread", limit: 1 }, recording.edition);
	announce();
}

/** @param {Progress} progress */
function takeProgress(progress) {
	const { info, connected } = recording;
	const isNews = progress.state !== info.state || !connected;
	if (!isNews && progress.end_time === info.end_time)
		return;
	Object.assign(info, progress);
	recording.connected = true;
	if (isNews)
		settle();
	else if (!settleTimer)
		settleTimer = window.setTimeout(settle, SETTLE_MS - (performance.now() - settledAt));
	announce();
}

function listen() {
	const events = new EventSource("api/events?periods=0");
	events.addEventListener("progress", event => takeProgress(JSON.parse(event.data)));
	events.addEventListener("loss", event => recording.info.losses.push(JSON.parse(event.data)));
	events.addEventListener("error", () => {
		recording.connected = false;
		announce();
	});
}

export async function openRecording() {
	recording.info = await ask("info");
	if (!isExported)
		listen();
	settle();
}
