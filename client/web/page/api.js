// Asks the server, or in an exported page looks up the answers that it holds.
import { embeddedAnswer, isExported } from "./exported.js";

const NO_ANSWER = "profctl web does not answer.";

let unanswered = 0;

/** @param {number} change */
function countUnanswered(change) {
	unanswered += change;
	document.body.setAttribute("aria-busy", String(unanswered > 0));
}

/** @param {string} name @param {Query} query */
function addressOf(name, query) {
	const words = new URLSearchParams({ partial: "1" });
	for (const [key, value] of Object.entries(query)) {
		if (value !== undefined && value !== "")
			words.set(key, String(value));
	}
	return `api/${name}?${words}`;
}

/** @param {string} name @param {Query} query @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function ask(name, query = {}, signal = undefined) {
	if (isExported)
		return embeddedAnswer(name, query);
	const response = await fetch(addressOf(name, query), { signal }).catch(() => {
		throw new Error(NO_ANSWER);
	});
	const isJson = response.headers.get("Content-Type") === "application/json";
	const answer = isJson ? await response.json() : { error: await response.text() };
	if (!response.ok)
		throw new Error(answer.error);
	return answer;
}

/**
 * Keeps one answer up to date. It has one question out at a time, and then asks only the latest.
 * @template Answer
 */
export class Loader {
	/** @param {string} name @param {() => void} changed @param {boolean} isSlow then it gives up old questions */
	constructor(name, changed, isSlow = false) {
		this.name = name;
		this.changed = changed;
		this.isSlow = isSlow;
		/** @type {Answer | null} */
		this.answer = null;
		/**
		 * The question that `answer` belongs to.
		 * @type {Query}
		 */
		this.answered = {};
		this.failure = "";
		/** @type {Query} */
		this.query = {};
		this.wanted = "";
		/** @type {AbortController | null} */
		this.asking = null;
	}

	/** @param {Query} query @param {number} edition changes when the same question has a new answer */
	want(query, edition) {
		const wanted = `${addressOf(this.name, query)} ${edition}`;
		if (wanted === this.wanted)
			return;
		this.query = query;
		this.wanted = wanted;
		if (!this.asking)
			this.run();
		else if (this.isSlow)
			this.asking.abort();
	}

	async run() {
		countUnanswered(1);
		for (let asked = ""; asked !== this.wanted;) {
			const query = this.query;
			asked = this.wanted;
			this.asking = new AbortController();
			try {
				this.answer = await ask(this.name, query, this.asking.signal);
				this.answered = query;
				this.failure = "";
			} catch (error) {
				// Without a server the last picture stays, under a banner that says so.
				const { message } = /** @type {Error} */ (error);
				this.failure = message === NO_ANSWER && this.answer ? "" : message;
			}
			if (this.asking.signal.aborted)
				asked = "";
			else
				this.changed();
		}
		this.asking = null;
		countUnanswered(-1);
	}
}
