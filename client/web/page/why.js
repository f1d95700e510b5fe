// Where the wall time of the selected threads went, and whom they waited for.
import { Loader } from "./api.js";
import { lossNote } from "./controls.js";
import { button, byId, el, emptyState, faint, fill } from "./dom.js";
import { bytes, counted, duration, percent, printable, spanText, whoText } from "./format.js";
import { isLive, offsetOf, recording, revealWait, scopeEdition, scopeQuery } from "./recording.js";
import { choose, state } from "./state.js";

const SHOWN = 3;
// It reads every event of its range, so it lets a drag come to rest, and follows a live view slowly.
const REST_MS = 150;
const LIVE_EDITIONS = 5;

const panel = byId("why");
/** @type {Loader<Why>} */
const loader = new Loader("why", draw, true);
let asked = "";
let restTimer = 0;

export function selectionText() {
	const threads = state.ids.map(id => recording.byId.get(id)), [first] = threads;
	if (!first)
		return counted(threads.length, "thread");
	if (threads.length === 1)
		return whoText(first);
	return threads.every(thread => thread && thread.name === first.name)
		? `${threads.length} × ${printable(first.name)}` : counted(threads.length, "thread");
}

/** @param {Share} share */
function shadeOf({ state: name, kind }) {
	return name !== "blocked" ? name : kind === "io" ? "io" : "wait";
}

/** @param {Doing} doing */
function pathOf({ call_path, stack }) {
	const title = (stack || "").split(";").map(printable).join("\n");
	return call_path && el("p", { class: "path", title }, printable(call_path));
}

/** @param {Crowd} crowd */
function crowdLink({ tid, description }) {
	const thread = recording.threads.find(each => each.tid === tid);
	return thread ? button(printable(description), () => choose({ ids: [thread.id] }), { class: "link" })
		: printable(description);
}

/** @template {{total_ns: number}} Part @param {Part[] | undefined} parts @param {number} whole */
function notable(parts, whole) {
	return (parts || []).slice(0, SHOWN).filter(part => part.total_ns >= whole / 100);
}

/** @param {Cause} cause @param {Share} share */
function causeOf(cause, share) {
	return el("div", { class: "cause" }, el("p", {}, el("b", {}, percent(cause.total_ns, share.total_ns)), " leads back to ",
		crowdLink(cause), cause.doing.length ? ", meanwhile:" : ""),
	...notable(cause.doing, cause.total_ns).flatMap(doing =>
		[el("p", {}, faint(percent(doing.total_ns, cause.total_ns)), ` ${printable(doing.description)}`), pathOf(doing)]));
}

/** @param {Share} share */
function remaindersOf(share) {
	return /** @type {[number | undefined, string][]} */ ([
		[share.interrupt_ns, share.kind === "io" ? "ended when a device finished" : "ended with a timer or an interrupt"],
		[share.unfinished_ns, "had not ended when the range did"],
		[share.unknown_ns, "cannot be traced: the waker is unknown, or events were lost"],
		[share.skipped_ns, "was not traced, to save time: select less"],
	]).map(([time = 0, text]) => time > share.total_ns / 100 && el("p", {}, faint(`${percent(time, share.total_ns)} ${text}`)));
}

/** @param {Share} share */
function lengthsOf({ count, p50_ns, p99_ns, max_ns, max_time }) {
	return Number(count) > 1 && el("p", {},
		faint(`${counted(Number(count), "wait")}, p50 ${duration(p50_ns)}, p99 ${duration(p99_ns)}, `),
		button(`max ${duration(max_ns)}`, () => revealWait(Number(max_time), Number(max_ns), state.ids), { class: "link" }));
}

/** @param {Share} share @param {number} wall */
function shareOf(share, wall) {
	const traffic = (share.device_traffic || []).slice(0, SHOWN).map(part => `${bytes(part.bytes)} for ${part.description}`);
	return el("div", { class: "share" },
		el("div", { class: "line" }, el("span", { class: `swatch ${shadeOf(share)}` }),
			el("span", {}, printable(share.description)),
			el("span", {}, faint(duration(share.total_ns)), ` ${percent(share.total_ns, wall)}`)),
		pathOf(share), lengthsOf(share),
		...(share.functions || []).slice(0, SHOWN).map(row =>
			el("p", { class: "cut" }, faint(duration(row.self_ns)), ` ${printable(row.function)}`)),
		...notable(share.behind, share.total_ns).map(crowd =>
			el("p", {}, faint(percent(crowd.total_ns, share.total_ns)), " behind ", crowdLink(crowd))),
		...notable(share.causes, share.total_ns).map(cause => causeOf(cause, share)), ...remaindersOf(share),
		traffic.length > 0 && el("p", {}, faint(printable(`Meanwhile ${share.device} moved ${traffic.join(", ")}`))));
}

/** @param {Why} answer */
function bodyOf(answer) {
	const shares = answer.shares.filter(share => share.total_ns);
	const bar = shares.map(share => {
		const part = el("span", { class: shadeOf(share), title: printable(share.description) });
		part.style.flex = `${share.total_ns / answer.wall_ns} 0 0`;
		return part;
	});
	const range = spanText([offsetOf(answer.start_time), offsetOf(answer.end_time)]);
	return [faint(`${duration(answer.wall_ns)} of wall time in ${range}.${lossNote(answer)}`),
		el("div", { class: "shares" }, ...bar), ...shares.map(share => shareOf(share, answer.wall_ns)),
		shares.some(share => (share.causes || []).length) && faint("Causes are inferred from wake-ups.")];
}

function draw() {
	const { answer, failure } = loader, isCurrent = answer && loader.answered.ids === state.ids.join();
	fill(panel, el("div", { class: "line" }, el("h2", {}, `Why: ${selectionText()}`),
		button("×", () => choose({ ids: [] }), { "aria-label": "Select all threads again" })),
	...failure ? [emptyState(failure)] : isCurrent ? bodyOf(answer) : [emptyState("Following wake-ups…")]);
}

export function updateWhy() {
	panel.hidden = !state.ids.length || !recording.info.has_scheduling;
	const follows = isLive() && !state.range && !state.view;
	const edition = follows ? Math.floor(recording.edition / LIVE_EDITIONS) : isLive() ? 0 : scopeEdition();
	const wanted = panel.hidden ? "" : [state.ids, follows || JSON.stringify(scopeQuery()), edition].join("|");
	if (wanted === asked)
		return;
	const isNewSubject = wanted.split("|")[0] !== asked.split("|")[0];
	asked = wanted;
	clearTimeout(restTimer);
	if (!wanted)
		return;
	restTimer = window.setTimeout(() => loader.want(scopeQuery(), edition), isNewSubject ? 0 : REST_MS);
	if (isNewSubject) {
		loader.failure = "";
		draw();
	}
}
