// What the user has chosen. It lives in the URL's fragment, so it can be copied and gone back to.

const DEFAULTS = {
	/** In view; null for everything or, live, for the latest. */
	view: /** @type {Span | null} */ (null),
	range: /** @type {Span | null} */ (null),
	ids: /** @type {number[]} */ ([]),
	filter: "",
	order: "busy",
	tab: "flame",
	profile: "",
	roots: "thread",
	inverted: false,
	kernel: true,
	/** The keys of the labels down to the box that fills the flame graph. */
	focus: "",
	search: "",
	/** "", "file" or "range" */
	base: "",
	baseRange: /** @type {Span | null} */ (null),
	baseIds: /** @type {number[]} */ ([]),
	by: "",
	/** A column's title, after "+" if ascending. */
	sort: "",
	function: "",
	theme: "",
};

// Browsers limit how often a page may rewrite its address.
const REWRITE_MS = 250;

export const state = { ...DEFAULTS };

/** @type {(() => void)[]} */
const listeners = [];
let rewriteTimer = 0;

/** @param {() => void} listener */
export function onChange(listener) {
	listeners.push(listener);
}

export function announce() {
	listeners.forEach(listener => listener());
}

function fragment() {
	const words = new URLSearchParams();
	for (const [name, usual] of Object.entries(DEFAULTS)) {
		const value = state[/** @type {keyof DEFAULTS} */ (name)];
		if (String(value) !== String(usual))
			words.set(name, String(value));
	}
	return "#" + String(words).replace(/%2C/g, ",");
}

/**
 * A step in the browser's history.
 * @param {Partial<typeof DEFAULTS>} changes
 */
export function choose(changes) {
	if (rewriteTimer)
		rewrite();
	Object.assign(state, changes);
	if (fragment() !== (location.hash || "#"))
		history.pushState(null, "", fragment());
	announce();
}

function rewrite() {
	clearTimeout(rewriteTimer);
	rewriteTimer = 0;
	history.replaceState(null, "", fragment());
}

/**
 * One of a run of small changes, such as typing or dragging.
 * @param {Partial<typeof DEFAULTS>} changes
 */
export function adjust(changes) {
	Object.assign(state, changes);
	rewriteTimer = rewriteTimer || window.setTimeout(rewrite, REWRITE_MS);
	announce();
}

/** @param {string} text @param {unknown} usual */
function parseValue(text, usual) {
	if (typeof usual === "string")
		return text;
	if (typeof usual === "boolean")
		return text === "true";
	const numbers = text.split(",").map(Number).filter(number => Number.isSafeInteger(number) && number >= 0);
	if (usual)
		return numbers.filter(Boolean);
	return numbers.length === 2 && numbers[0] < numbers[1] ? numbers : null;
}

export function readAddress() {
	const words = new URLSearchParams(location.hash.slice(1));
	for (const [name, usual] of Object.entries(DEFAULTS)) {
		const text = words.get(name);
		Object.assign(state, { [name]: text === null ? usual : parseValue(text, usual) });
	}
}
