// A table that sorts by any column, and works by keyboard.
import { button, el, fill } from "./dom.js";
import { counted, printable } from "./format.js";
import { choose, state } from "./state.js";

const ROWS_AT_ONCE = 100;

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: Item) => number | string | null | undefined} value what it sorts by
 * @property {(value: number) => string} [format] makes it a column of numbers
 * @property {string} [shade] the class of a bar under each number
 * @property {boolean} [wide] takes the room that is left
 * @property {string} [help]
 * @property {(item: Item) => string} [tip]
 * @property {(item: Item) => void} [follow] makes its cells links
 */

/** @template Item */
export class Table {
	/** @param {string} usualSort a column's title @param {((item: Item) => void) | null} activate for a row */
	constructor(usualSort, activate) {
		this.usualSort = usualSort;
		this.activate = activate;
		this.element = el("div", { class: "sheet" });
		this.limit = ROWS_AT_ONCE;
		/** @type {Column<Item>[]} */
		this.columns = [];
		/** @type {Item[]} */
		this.items = [];
		/** @type {(item: Item) => boolean} */
		this.isSelected = () => false;
		this.element.addEventListener("keydown", event => this.takeKey(event));
	}

	/** @param {KeyboardEvent} event */
	takeKey(event) {
		const row = event.target;
		if (!(row instanceof HTMLTableRowElement) || !["ArrowDown", "ArrowUp", "Enter", " "].includes(event.key))
			return;
		event.preventDefault();
		const next = event.key === "ArrowDown" ? row.nextElementSibling : row.previousElementSibling;
		if (!event.key.startsWith("Arrow"))
			row.click();
		else if (next instanceof HTMLElement)
			next.focus();
	}

	sorting() {
		const chosen = this.columns.find(({ title }) => title === state.sort.replace(/^\+/, ""));
		const column = chosen || this.columns.find(({ title }) => title === this.usualSort) || this.columns[0];
		return { column, ascending: Boolean(chosen) && state.sort.startsWith("+") };
	}

	/** @param {Column<Item>} column */
	heading(column) {
		const { column: sorted, ascending } = this.sorting();
		const turnsUp = column === sorted ? !ascending : !column.format;
		return el("th", { class: `${column.format ? "" : "text"} ${column.wide ? "wide" : ""}`,
			...column === sorted ? { "aria-sort": ascending ? "ascending" : "descending" } : {} },
		button(column.title, () => choose({ sort: (turnsUp ? "+" : "") + column.title }), { title: column.help || "" }));
	}

	/** @param {Column<Item>} column @param {Item} item @param {number} largest */
	cell({ value, format, shade, wide, tip, follow }, item, largest) {
		const raw = value(item);
		if (!format) {
			const text = printable(String(raw || ""));
			return el("td", { class: wide ? "text wide" : "text", title: tip ? tip(item) : text }, text);
		}
		const text = typeof raw === "number" ? format(raw) : "–";
		const link = follow && raw ? button(text, () => follow(item), { class: "link", title: "Show it on the timeline" }) : null;
		const cell = el("td", { class: shade ? `bar ${shade}` : raw ? "" : "faint" }, link || text);
		if (shade)
			cell.style.setProperty("--share", String(Number(raw) / (largest || 1)));
		return cell;
	}

	/** @param {Item} item @param {number[]} largest of each column @param {boolean} isFirst */
	row(item, largest, isFirst) {
		const row = el("tr", { "aria-selected": String(this.isSelected(item)) },
			...this.columns.map((column, i) => this.cell(column, item, largest[i])));
		const { activate } = this;
		if (activate) {
			row.tabIndex = isFirst ? 0 : -1;
			row.addEventListener("click", event => event.target instanceof HTMLButtonElement || activate(item));
		}
		return row;
	}

	/** @param {Column<Item>[]} columns @param {Item[]} items */
	show(columns, items) {
		this.columns = columns;
		this.items = items;
		const { column: { value, format }, ascending } = this.sorting();
		const sorted = [...items].sort((a, b) => (ascending ? 1 : -1) *
			(format ? Number(value(a)) - Number(value(b)) : String(value(a)).localeCompare(String(value(b)))));
		const largest = columns.map(column =>
			column.shade ? items.reduce((most, item) => Math.max(most, Number(column.value(item))), 0) : 0);
		const more = items.length > this.limit && button(`${counted(items.length - this.limit, "more row")}…`, () => {
			this.limit *= 4;
			this.show(this.columns, this.items);
		}, { class: "link empty" });

		const stops = () => [...this.element.querySelectorAll("th button, tbody tr")];
		const focused = stops().findIndex(stop => stop === document.activeElement);
		fill(this.element, el("table", {}, el("thead", {}, el("tr", {}, ...columns.map(column => this.heading(column)))),
			el("tbody", {}, ...sorted.slice(0, this.limit).map((item, i) => this.row(item, largest, i === 0)))), more);
		const again = stops()[focused];
		if (again instanceof HTMLElement)
			again.focus({ preventScroll: true });
	}
}
