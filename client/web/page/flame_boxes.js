// Lays out and paints the boxes of a flame graph.
import { matchesSearch } from "./controls.js";
import { clamp, writeFitted } from "./dom.js";
import { printable } from "./format.js";
import { state } from "./state.js";
import { colors, hashOf, mix, theme } from "./theme.js";

export const BOX_HEIGHT = 18;
const ROOT = { name: "all", file: "", kind: "group", key: "" };
// Orange is the kernel's, and green that of generated code.
const FILE_COLORS = ["#e8b84a", "#5fa8e8", "#e58a8a", "#a590e6", "#4fbcc0", "#d795cd", "#b5bb55"];

/**
 * Returns the root. Beside a baseline, a box is as wide as both sides together.
 * @param {Flame} answer
 */
export function buildBoxes(answer) {
	const baseScale = answer.base_duration_ns ? answer.duration_ns / answer.base_duration_ns : 0;
	/** @type {Box[]} */
	const boxes = [];
	for (const [parentPlace, label, total, self, runnable, blocked, baseTotal] of answer.boxes) {
		const parent = boxes.length ? boxes[parentPlace] : null, base = baseTotal * baseScale;
		boxes.push({ label: parent ? answer.labels[label] : ROOT, parent, children: [], depth: parent ? parent.depth + 1 : 0,
			total, self, runnable, blocked, base, left: 0, width: total + base });
		if (parent)
			parent.children.push(boxes[boxes.length - 1]);
	}
	for (const box of boxes) {
		box.children.sort((a, b) => b.width - a.width || (a.label.name < b.label.name ? -1 : 1));
		box.children.reduce((left, child) => (child.left = left) + child.width, box.left);
	}
	return boxes[0];
}

/**
 * The keys from the root to a box.
 * @param {Box} box
 */
export function pathTo(box) {
	const keys = [];
	for (let at = box; at.parent; at = at.parent)
		keys.push(at.label.key);
	return keys.reverse().join();
}

/**
 * The deepest box on a path.
 * @param {Box} root @param {string} path
 */
export function boxAt(root, path) {
	let box = root;
	for (const key of path.split(",")) {
		const child = box.children.find(each => each.label.key === key);
		if (!child)
			break;
		box = child;
	}
	return box;
}

/**
 * The focus with its callers, and all below it that is wide enough to see.
 * @param {Box} focus @param {number} width in pixels
 */
export function placeBoxes(focus, width) {
	const placed = [], perNs = width / focus.width;
	for (let box = focus.parent; box; box = box.parent)
		placed.push({ box, x: 0, width });
	for (const pending = [focus]; pending.length;) {
		const box = /** @type {Box} */ (pending.pop());
		placed.push({ box, x: (box.left - focus.left) * perNs, width: box.width * perNs });
		for (const child of box.children) {
			if (child.width * perNs >= 0.5)
				pending.push(child);
		}
	}
	return placed;
}

/**
 * The time of the stacks that match the search.
 * @param {Box} root of an upright graph
 */
export function matchingTime(root) {
	let sum = 0;
	for (const pending = [...root.children]; pending.length;) {
		const box = /** @type {Box} */ (pending.pop());
		if (matchesSearch(box.label.name))
			sum += box.total;
		else
			box.children.forEach(child => pending.push(child));
	}
	return sum;
}

/** @param {Label} label */
function fileColor({ kind, file }) {
	if (kind === "kernel" || kind === "generated")
		return kind === "kernel" ? "#ee9552" : "#62bd7d";
	return file ? FILE_COLORS[Math.floor(hashOf(file) * FILE_COLORS.length)] : colors.outside;
}

/** @param {Box} box */
function stateColor({ total, runnable, blocked }) {
	const running = total - runnable - blocked;
	return blocked >= Math.max(running, runnable) ? colors.wait : runnable > running ? colors.runnable : colors.running;
}

/**
 * Red has grown and blue has shrunk.
 * @param {Box} box
 */
function changeColor({ total, base, width }) {
	const change = (total - base) / width;
	return mix(mix(colors.outside, colors.page, 0.6), change > 0 ? "#ee5f55" : "#4a8df0", clamp(Math.abs(change) * 1.5, 0, 0.85));
}

/** @typedef {"file" | "state" | "change"} Coloring */

/** @param {Box} box @param {Coloring} coloring */
function colorOf(box, coloring) {
	if (state.search && box.parent && matchesSearch(box.label.name))
		return theme.dark ? "#a8409c" : "#f08ae4";
	const plain = box.label.kind === "group" ? colors.outside : coloring === "state" ? stateColor(box) : fileColor(box.label);
	const color = coloring === "change" ? changeColor(box)
		: mix(plain, colors.page, (theme.dark ? 0.46 : 0.26) + 0.14 * hashOf(box.label.key));
	return state.search ? mix(color, colors.page, 0.55) : color;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {{box: Box, x: number, width: number}} place
 * @param {number} y
 * @param {Coloring} coloring
 */
export function paintBox(pen, { box, x, width }, y, coloring) {
	const inner = width > 2 ? width - 1 : width;
	pen.fillStyle = colorOf(box, coloring);
	pen.fillRect(x, y, inner, BOX_HEIGHT - 1);
	const running = box.total - box.runnable - box.blocked;
	if (coloring === "state" && width > 8 && Math.max(running, box.runnable, box.blocked) < box.total * 0.99) {
		let left = x;
		for (const [i, time] of [running, box.runnable, box.blocked].entries()) {
			pen.fillStyle = [colors.running, colors.runnable, colors.wait][i];
			pen.fillRect(left, y + BOX_HEIGHT - 3, inner * time / box.total, 2);
			left += inner * time / box.total;
		}
	}
	if (width > 22) {
		pen.fillStyle = colors.text;
		writeFitted(pen, printable(box.label.name), x + 4, y + BOX_HEIGHT / 2, width - 8);
	}
}
