// Questions to the server. Its key arrives once, in the address, and is kept for this port only.

const given = new URLSearchParams(location.search).get("key");
if (given) localStorage.setItem("key", given);
history.replaceState(null, "", `/${location.hash}`);

/** @param {string} name @param {object} [question] @param {string} [method] */
export async function request(name, question = {}, method = "GET") {
  const query = new URLSearchParams({ key: localStorage.getItem("key") ?? "", with: JSON.stringify(question) });
  const response = await fetch(`/api/${name}?${query}`, { method }).catch(() => {
    throw new Error("The server does not answer. Start embstore explore again, and open its link.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name @param {object} [question] @param {string} [method]
 * @returns {Promise<Answers[Name]>}
 */
export const ask = async (name, question, method) => (await request(name, question, method)).json();

/** @param {string} base64 */
export function bytes(base64) {
  const letters = atob(base64), found = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) found[i] = letters.charCodeAt(i);
  return found;
}

/**
 * Keeps the latest answers, but no failure.
 * @template Question, Answer
 * @param {number} size @param {(question: Question) => Promise<Answer>} load
 * @returns {(question: Question) => Promise<Answer>}
 */
export function remembering(size, load) {
  /** @type {Map<string, Promise<Answer>>} */
  const kept = new Map();
  return (question) => {
    const key = JSON.stringify(question), answer = kept.get(key) ?? load(question);
    kept.delete(key);
    kept.set(key, answer);
    answer.catch(() => kept.delete(key));
    if (kept.size > size) kept.delete([...kept.keys()][0]);
    return answer;
  };
}
