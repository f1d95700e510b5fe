// Puts the page together: tabs, keys, and the order in which its parts hear of a change.
import { button, byId, clamp, fill, showTooltip } from "./dom.js";
import { isExported } from "./exported.js";
import { flamePane, toggleBaseline, toggleInverted } from "./flame.js";
import { functionsPane } from "./functions.js";
import { pan, zoom } from "./gestures.js";
import { updateHeader } from "./header.js";
import { heatPane } from "./heat.js";
import { openRecording, profileView, profileViews, recording, reveal, viewSpan } from "./recording.js";
import { announce, choose, onChange, readAddress, state } from "./state.js";
import { ioPane, threadsPane, waitsPane } from "./tables.js";
import { applyTheme, theme } from "./theme.js";
import { startTimeline, updateTimeline, zoomAnchor } from "./timeline.js";
import { updateWhy } from "./why.js";

const TABS = /** @type {[string, string, Pane][]} */ ([
	["flame", "Flame graph", flamePane],
	["functions", "Functions", functionsPane],
	["threads", "Threads", threadsPane],
	["waits", "Waits", waitsPane],
	["io", "IO", ioPane],
	["latency", "Latency", heatPane],
]).map(([name, title, pane], place) => ({
	name, pane,
	tab: button(title, () => choose({ tab: name, by: "", sort: "" }),
		{ role: "tab", id: `tab-${name}`, title: `Key ${place + 1}` }),
}));

function update() {
	const current = TABS.find(({ name }) => name === state.tab) || TABS[0];
	applyTheme(state.theme);
	updateHeader();
	updateWhy();
	updateTimeline();
	TABS.forEach(({ tab }) => tab.setAttribute("aria-selected", String(tab === current.tab)));
	if (!current.pane.element.isConnected) {
		fill(byId("pane"), current.pane.element);
		showTooltip(null);
	}
	current.pane.update();
}

function toggleTheme() {
	choose({ theme: theme.dark ? "light" : "dark" });
}

function showHelp() {
	/** @type {HTMLDialogElement} */ (byId("help")).showModal();
}

function focusSearch() {
	if (!document.querySelector(".search"))
		TABS[0].tab.click();
	/** @type {HTMLElement} */ (document.querySelector(".search")).focus();
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
	w: () => zoom(1 / 1.5, zoomAnchor()),
	s: () => zoom(1.5, zoomAnchor()),
	a: () => pan(-0.15),
	d: () => pan(0.15),
	m: () => isExported || choose({ range: viewSpan() }),
	z: () => state.range && reveal(state.range),
	0: () => byId("zoom-all").click(),
	v: () => choose({ profile: profileViews()[(profileViews().indexOf(profileView()) + 1) % profileViews().length] || "" }),
	i: toggleInverted,
	b: toggleBaseline,
	t: toggleTheme,
	"/": focusSearch,
	"?": showHelp,
	escape: () => choose(state.range ? { range: null } : { ids: [] }),
	...Object.fromEntries(TABS.map(({ tab }, place) => [place + 1, () => tab.click()])),
};

/** @param {KeyboardEvent} event */
function takeKey(event) {
	const action = KEYS[event.key.toLowerCase()], target = /** @type {HTMLElement} */ (event.target);
	if (target.matches("input") && ["Escape", "Enter"].includes(event.key))
		target.blur();
	if (!action || event.ctrlKey || event.metaKey || event.altKey || target.closest("input, select, dialog"))
		return;
	event.preventDefault();
	action();
}

function startSplitter() {
	const splitter = byId("splitter"), timeline = byId("timeline");
	/** @param {number} height */
	const resize = height => {
		timeline.style.height = `${100 * clamp(height / innerHeight, 0.1, 0.85)}%`;
	};
	splitter.addEventListener("pointerdown", event => splitter.setPointerCapture(event.pointerId));
	splitter.addEventListener("pointermove", event =>
		splitter.hasPointerCapture(event.pointerId) && resize(event.clientY - timeline.offsetTop));
	splitter.addEventListener("keydown", event =>
		resize(timeline.offsetHeight + ({ ArrowUp: -40, ArrowDown: 40 }[event.key] || 0)));
}

async function start() {
	readAddress();
	applyTheme(state.theme);
	await openRecording();
	if (recording.info.baseline && !location.hash)
		state.base = "file";
	fill(byId("tabs"), ...TABS.map(({ tab }) => tab));
	// Imported totals have no times.
	byId("timeline").hidden = byId("splitter").hidden = !recording.info.has_scheduling && !recording.info.host;
	startTimeline();
	startSplitter();
	// A live page in the background costs the machine nothing.
	onChange(() => document.hidden || update());
	document.addEventListener("visibilitychange", announce);
	addEventListener("keydown", takeKey);
	addEventListener("popstate", () => {
		readAddress();
		announce();
	});
	matchMedia("(prefers-color-scheme: dark)").addEventListener("change", announce);
	byId("theme").addEventListener("click", toggleTheme);
	byId("help-button").addEventListener("click", showHelp);
	update();
}

start().catch(error => {
	byId("banner").textContent = `The recording cannot be shown: ${error.message}`;
	byId("banner").hidden = false;
});
