// Numbers as people read them, each with its unit.

const TIME_UNITS = /** @type {[number, string][]} */ ([[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]]);

/** @param {number} value */
function threeDigits(value) {
	return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

/** @param {number} ns */
function unitOf(ns) {
	return TIME_UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995) || TIME_UNITS[3];
}

/** @param {number | null | undefined} ns */
export function duration(ns) {
	if (ns === null || ns === undefined)
		return "–";
	const [size, name] = unitOf(ns);
	return ns ? `${size > 1 ? threeDigits(ns / size) : Math.round(ns)} ${name}` : "0";
}

/**
 * Without zeros that say nothing.
 * @param {number} ns
 */
export function roundDuration(ns) {
	const [size, name] = unitOf(ns);
	return `${Number((ns / size).toPrecision(6))} ${name}`;
}

/**
 * A time since the origin, with the decimals that tell apart two that lie `step` apart.
 * @param {number} ns @param {number} step
 */
export function moment(ns, step) {
	const decimals = Math.min(Math.max(Math.ceil(9 - Math.log10(step) - 1e-9), 0), 9);
	return `${(ns / 1e9).toFixed(decimals)} s`;
}

/** @param {Span} span */
export function spanText([start, end]) {
	const step = Math.max((end - start) / 50, 1);
	return `${moment(start, step).slice(0, -2)} – ${moment(end, step)}`;
}

/** @param {number} value */
export function count(value) {
	return value.toLocaleString("en-US");
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
	return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function bytes(value) {
	const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 4);
	return power ? `${threeDigits(value / 1000 ** power)} ${" kMGT"[power]}B` : value ? `${value} B` : "0";
}

/**
 * Only none is 0%.
 * @param {number} part @param {number} whole
 */
export function percent(part, whole) {
	const share = whole ? 100 * part / whole : 0;
	return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/**
 * Spells out controls, and the marks that would reorder the text around a name.
 * @param {string} text
 */
export function printable(text) {
	return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, character => {
		const code = character.charCodeAt(0).toString(16);
		return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
	});
}

/** @param {Partial<Who>} who */
export function whoText(who) {
	return `${printable(who.name || "")} ${who.tid || who.pid || ""}`.trim();
}
