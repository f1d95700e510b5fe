// Dragging, zooming and moving in time.
import { clamp } from "./dom.js";
import { isExported } from "./exported.js";
import { Scale } from "./lanes.js";
import { isLive, moveView, reveal, viewSpan, wholeSpan } from "./recording.js";
import { adjust, choose, state } from "./state.js";

const DRAG_PIXELS = 4;
const GRIP_PIXELS = 5;

/**
 * Keeps the time at `anchor`, from 0 to 1 across the view, in its place.
 * @param {number} factor
 */
export function zoom(factor, anchor = 0.5) {
	const [start, end] = viewSpan(), length = end - start;
	const fixed = start + anchor * length;
	moveView([fixed - anchor * length * factor, fixed + (1 - anchor) * length * factor]);
}

/** @param {number} share of the view's width */
export function pan(share) {
	const [start, end] = viewSpan(), shift = (end - start) * share;
	moveView([start + shift, end + shift]);
}

/**
 * `begin` gets where the pointer went down, and returns what follows it from there.
 * @param {HTMLElement} element
 * @param {(x: number) => (x: number, isLast: boolean) => void} begin
 * @param {(event: PointerEvent) => void} click
 */
function onDrag(element, begin, click) {
	/** @type {((x: number, isLast: boolean) => void) | null} */
	let follow = null;
	let downX = NaN;
	/** @param {PointerEvent} event */
	const xOf = event => clamp(event.offsetX, 0, element.clientWidth);
	element.addEventListener("pointerdown", event => {
		downX = event.button ? NaN : event.offsetX;
		element.setPointerCapture(event.pointerId);
	});
	element.addEventListener("pointermove", event => {
		if (!follow && Math.abs(event.offsetX - downX) >= DRAG_PIXELS)
			follow = begin(downX);
		if (follow)
			follow(xOf(event), false);
	});
	element.addEventListener("pointerup", event => {
		if (follow)
			follow(xOf(event), true);
		else if (!Number.isNaN(downX))
			click(event);
	});
	element.addEventListener("lostpointercapture", () => {
		follow = null;
		downX = NaN;
	});
}

/** @param {number} a @param {number} b @returns {Span} */
function spanBetween(a, b) {
	const start = Math.round(Math.min(a, b));
	return [start, Math.max(Math.round(Math.max(a, b)), start + 1)];
}

/**
 * A drag selects a range, or moves one of its ends.
 * @param {HTMLElement} element @param {(event: PointerEvent) => void} click
 */
export function selectsRanges(element, click) {
	onDrag(element, downX => {
		const scale = new Scale(viewSpan(), element.clientWidth);
		const ends = state.range || [];
		const grip = ends.findIndex(time => Math.abs(scale.x(time) - downX) <= GRIP_PIXELS);
		const fixed = grip < 0 ? scale.time(downX) : ends[1 - grip];
		// A live view stops, so that what is selected stays in it.
		const view = isLive() ? viewSpan() : state.view;
		choose({ view, range: spanBetween(fixed, scale.time(downX)) });
		return (x, isLast) => {
			const range = spanBetween(fixed, scale.time(x));
			if (isLast && isExported)
				reveal(range, { range: null });
			else
				adjust({ range });
		};
	}, click);
}

/**
 * A drag moves the view's window, or outside it draws a new one.
 * @param {HTMLElement} element
 */
export function movesView(element) {
	const scaleNow = () => new Scale(wholeSpan(), element.clientWidth);
	onDrag(element, downX => {
		const scale = scaleNow(), [start, end] = viewSpan(), down = scale.time(downX);
		const grabs = state.view && downX > scale.x(start) - GRIP_PIXELS && downX < scale.x(end) + GRIP_PIXELS;
		return x => moveView(grabs ? [start + scale.time(x) - down, end + scale.time(x) - down]
			: spanBetween(down, scale.time(x)));
	}, event => {
		const [start, end] = viewSpan();
		pan((scaleNow().time(event.offsetX) - (start + end) / 2) / (end - start));
	});
}

/** @param {HTMLElement} element @param {boolean} scrolls then the wheel zooms only with Ctrl */
export function zoomsByWheel(element, scrolls) {
	element.addEventListener("wheel", event => {
		const pixels = event.deltaMode ? 30 : 1;
		if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
			pan((event.deltaX || event.deltaY) * pixels / element.clientWidth);
		else if (!scrolls || event.ctrlKey || event.metaKey)
			zoom(Math.exp(clamp(event.deltaY * pixels, -40, 40) / 110), event.offsetX / element.clientWidth);
		else
			return;
		event.preventDefault();
	}, { passive: false });
}
