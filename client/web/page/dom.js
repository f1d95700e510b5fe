// Builds elements. Names from a recording only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
	const element = document.createElement(tag);
	for (const [name, value] of Object.entries(attributes))
		element.setAttribute(name, value);
	fill(element, ...children);
	return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
	element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/** @param {string} id */
export function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Child} text */
export function faint(text) {
	return el("span", { class: "faint" }, text);
}

/** @param {string} text @param {() => void} action @param {Record<string, string>} attributes */
export function button(text, action, attributes = {}) {
	const element = el("button", attributes, text);
	element.addEventListener("click", action);
	return element;
}

/** @param {string} label @param {Record<string, string>} options @param {(value: string) => void} choose */
export function menu(label, options, choose) {
	const element = el("select", { "aria-label": label },
		...Object.entries(options).map(([value, text]) => el("option", { value }, text)));
	element.addEventListener("change", () => choose(element.value));
	return element;
}

/**
 * A message in place of a view.
 * @param {string} text
 */
export function emptyState(text, isFailure = false) {
	return el("p", { class: isFailure ? "empty bad" : "empty" }, text);
}

/**
 * Sizes a canvas for its screen, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
export function prepareCanvas(canvas) {
	const { clientWidth: width, clientHeight: height } = canvas;
	const ratio = window.devicePixelRatio;
	const size = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
	if (canvas.width !== size.width || canvas.height !== size.height)
		Object.assign(canvas, size);
	const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
	pen.setTransform(ratio, 0, 0, ratio, 0, 0);
	pen.clearRect(0, 0, width + 1, height + 1);
	pen.font = "11.5px Inter, system-ui, sans-serif";
	// Without it, some fonts turn the x of 0x7f into a sign.
	Object.assign(pen, { letterSpacing: "0.01px" });
	pen.textBaseline = "middle";
	pen.imageSmoothingEnabled = false;
	return { pen, width, height };
}

/**
 * Writes as much as fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeFitted(pen, text, x, y, room) {
	let shown = text.slice(0, room / 3);
	let width = pen.measureText(shown).width;
	for (let length = shown.length; width > room;) {
		length = Math.min(length - 1, Math.floor(length * room / width));
		if (length < 2)
			return;
		shown = text.slice(0, length) + "…";
		width = pen.measureText(shown).width;
	}
	pen.fillText(shown, x, y);
}

/**
 * Returns a function that runs `draw` once before the next frame.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
	let due = false;
	return () => {
		if (!due) {
			requestAnimationFrame(() => {
				due = false;
				draw();
			});
		}
		due = true;
	};
}

/**
 * Hides the tooltip if there are no lines.
 * @param {MouseEvent | null} event @param {Child[]} lines
 */
export function showTooltip(event, lines = []) {
	const tooltip = byId("tooltip");
	tooltip.hidden = !event || !lines.length;
	if (!event || tooltip.hidden)
		return;
	fill(tooltip, ...lines.map(line => line && el("div", {}, line)));
	tooltip.style.left = "0";
	const below = event.clientY + 16;
	const top = below + tooltip.offsetHeight < innerHeight ? below : event.clientY - tooltip.offsetHeight - 10;
	tooltip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 6), 0)}px`;
	tooltip.style.top = `${Math.max(top, 0)}px`;
}

/**
 * Scrolls as little as will show a row.
 * @param {HTMLElement} scroller @param {number} top @param {number} height
 */
export function scrollToRow(scroller, top, height) {
	scroller.scrollTop = clamp(scroller.scrollTop, top + height - scroller.clientHeight, top);
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
	return Math.max(Math.min(value, high), low);
}
