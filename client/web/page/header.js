// What the recording is, how it is doing, and which part of it the panes describe.
import { button, byId, faint, fill } from "./dom.js";
import { isExported } from "./exported.js";
import { counted, duration, percent, printable, spanText } from "./format.js";
import { isLive, recording, scopeSpan, wholeSpan } from "./recording.js";
import { choose, state } from "./state.js";
import { selectionText } from "./why.js";

let scopeLook = "";

/**
 * An element without text is hidden.
 * @param {string} id @param {string} text
 */
function show(id, text) {
	const element = byId(id);
	if (element.textContent !== text)
		element.textContent = text;
	element.hidden = !text;
}

function statusText() {
	const { info, connected } = recording;
	if (!connected)
		return "Disconnected";
	if (info.state === "loading")
		return `Reading ${percent(info.end_time - info.start_time, info.recorded_time - info.start_time)}`;
	if (info.state === "live")
		return state.view ? "● Live, view paused" : "● Live";
	return info.state === "stalled" ? "Stalled" : isExported ? "Exported" : "";
}

function troubleText() {
	const { info, connected } = recording;
	if (!connected)
		return "The connection to profctl web is lost. This picture is its last. If it runs again, open its new address.";
	if (info.failure)
		return `The recording ends early: ${info.failure}`;
	if (info.state === "stalled")
		return "No events are arriving: the daemon or the recorder has stopped. The page goes on when they do.";
	return info.state === "complete" && !info.finished ? "The recording is unfinished, so its last moments may be missing." : "";
}

function lossText() {
	const { lost, losses } = recording.info;
	const gaps = losses.filter(loss => loss.gap).reduce((sum, loss) => sum + loss.end_time - loss.start_time, 0);
	return [lost && `${counted(lost, "event")} lost`, gaps && `${duration(gaps)} not recorded`].filter(Boolean).join(", ");
}

function showScope() {
	const [start, end] = scopeSpan(), length = duration(end - start);
	const time = state.range || state.view ? `${spanText([start, end])} (${length})`
		: isLive() ? `The last ${length}` : "Whole recording";
	const look = [time, state.range, state.ids, selectionText()].join();
	if (look === scopeLook)
		return;
	scopeLook = look;
	if (isExported) {
		fill(byId("scope"), faint("All of this export. To select a part, use profctl web."));
		return;
	}
	fill(byId("scope"),
		state.range ? button(`${time} ×`, () => choose({ range: null }), { class: "chip", title: "Clear the range (Esc)" })
			: faint(`${time} ·`),
		state.ids.length ? button(`${selectionText()} ×`, () => choose({ ids: [] }),
			{ class: "chip", title: "Select all threads" }) : faint("all threads"));
}

export function updateHeader() {
	const { info } = recording, [start, end] = wholeSpan();
	const name = printable(info.command.replace(/^\S*\//, "") || info.scope || info.title);
	const began = (info.host && info.origin_wall_time || "").slice(0, 19).replace("T", " ");
	const facts = [info.title !== "live" && info.title !== name && info.title, duration(end - start), began, info.host,
		info.online_cpus && counted(info.online_cpus, "CPU"), !lossText() && "no events lost"];
	document.title = `${name} – profilerd`;
	show("title", name);
	show("facts", printable(facts.filter(Boolean).join(" · ")));
	show("loss", lossText());
	show("status", statusText());
	show("banner", troubleText());
	byId("status").classList.toggle("bad", !recording.connected || info.state === "stalled");
	showScope();
}
