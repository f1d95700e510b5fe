// The answers inside an exported page, which has no server.

const holder = document.getElementById("answers");

export const isExported = Boolean(holder);

/** @type {Record<string, any>} */
const answers = holder ? JSON.parse(holder.textContent || "") : {};

/**
 * The parameters that tell the embedded answers of one name apart.
 * @type {Record<string, string[]>}
 */
const DISTINCTIONS = {
	flame: ["view", "inverted"], functions: ["view"], threads: ["by"], waits: ["by"], io: ["by"], why: ["ids"],
};

/** @param {string} name @param {Query} query */
export function embeddedAnswer(name, query) {
	const key = [name, ...(DISTINCTIONS[name] || []).map(parameter => query[parameter])].join(" ");
	const answer = answers[key] || { error: "This exported page does not hold that. Open the recording with profctl web." };
	if (answer.error)
		throw new Error(answer.error);
	return answer;
}
