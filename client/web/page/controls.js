// Controls that several panes have. Each returns its element and a function that shows the state.
import { button, el, emptyState, fill } from "./dom.js";
import { counted } from "./format.js";
import { profileView, profileViews } from "./recording.js";
import { adjust, choose, state } from "./state.js";

const VIEWS = {
	cpu: ["CPU", "Where threads ran"],
	offcpu: ["Off-CPU", "Where threads were blocked"],
	wall: ["Wall", "Running, runnable and blocked time together"],
};

export function viewChoices() {
	const buttons = Object.entries(VIEWS).map(([view, [text, title]]) =>
		button(text, () => choose({ profile: view }), { value: view, title: `${title} (V)` }));
	const show = () => buttons.forEach(each => {
		each.setAttribute("aria-pressed", String(each.value === profileView()));
		each.disabled = !profileViews().includes(each.value);
	});
	return { element: el("div", { class: "choices", role: "group", "aria-label": "Kind of time" }, ...buttons), show };
}

/** @param {string} placeholder */
export function searchField(placeholder) {
	const element = el("input", { type: "search", class: "search", placeholder, "aria-label": placeholder });
	element.addEventListener("input", () => adjust({ search: element.value }));
	const show = () => {
		element.value = state.search;
	};
	return { element, show };
}

/** @param {string} text */
export function matchesSearch(text) {
	return text.toLowerCase().includes(state.search.toLowerCase());
}

/** @param {Ranged} answer */
export function lossNote(answer) {
	return answer.lost ? ` ${counted(answer.lost, "event")} lost in this range.` : "";
}

/**
 * Shows why a view has nothing to draw, and returns whether it has something.
 * @param {HTMLElement} notice
 * @param {import("./api.js").Loader<unknown>} loader
 * @param {string | false | null} emptiness the reason why the answer is empty, if it is
 */
export function showNotice(notice, loader, emptiness) {
	const text = loader.failure || (loader.answer ? emptiness : "Loading…");
	fill(notice, text && emptyState(text, Boolean(loader.failure)));
	notice.hidden = !text;
	return !text;
}
