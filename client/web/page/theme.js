// Light and dark. The colours are in style.css, and canvases read them from here.

const NAMES = /** @type {const} */ (["page", "panel", "line", "grid", "text", "faint", "accent", "chosen",
	"running", "runnable", "io", "blocked", "outside", "wait", "bad", "veil"]);

export const colors = /** @type {Record<typeof NAMES[number], string>} */ ({});
export const theme = { dark: false };

/** @param {string} choice "light", "dark", or "" for the system's */
export function applyTheme(choice) {
	theme.dark = choice ? choice === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
	const name = theme.dark ? "dark" : "light";
	if (document.documentElement.dataset.theme === name)
		return;
	document.documentElement.dataset.theme = name;
	const style = getComputedStyle(document.documentElement);
	for (const color of NAMES)
		colors[color] = style.getPropertyValue(`--${color}`).trim();
}

/** @param {string} color "#rrggbb" */
export function channels(color) {
	return [1, 3, 5].map(at => parseInt(color.slice(at, at + 2), 16));
}

const MIX_STEPS = 32;
/** @type {Map<string, string>} */
const mixes = new Map();

/** @param {string} from @param {string} to @param {number} share */
export function mix(from, to, share) {
	const step = Math.round(share * MIX_STEPS), key = from + to + step;
	let color = mixes.get(key);
	if (!color) {
		const target = channels(to);
		mixes.set(key, color = "#" + channels(from).map((value, i) =>
			Math.round(value + (target[i] - value) * step / MIX_STEPS).toString(16).padStart(2, "0")).join(""));
	}
	return color;
}

// They avoid the hues that stand for states.
const THREAD_COLORS = ["#4c86e0", "#e0685c", "#35aab8", "#8b74dc", "#9aab3c", "#dd72ac", "#b9825a", "#5b6fb0",
	"#6fb9ec", "#b04f6c", "#3f8f8a"];

/** @param {number} id 0 for whatever runs outside the scope */
export function threadColor(id) {
	return id > 0 ? THREAD_COLORS[id % THREAD_COLORS.length] : colors.outside;
}

/**
 * From 0 up to 1, and always the same for one text.
 * @param {string} text
 */
export function hashOf(text) {
	let hash = 0x811c9dc5;
	for (let i = 0; i < text.length; i++)
		hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
	return (Math.imul(hash ^ hash >>> 15, 0x2c1b3c6d) >>> 0) / 2 ** 32;
}
