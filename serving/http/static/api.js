// Calls to the service. The key lasts as long as the tab.

const READ_SECONDS = 30, CHANGE_SECONDS = 120, PAGE = 10_000;
export const SEARCH_SECONDS = 3;
export const KEY_PROBLEMS = {
  missing_key: null,
  bad_key: "This key is unknown or revoked.",
  forbidden: "This is an app key or an ingest key.",
};

export const key = {
  get: () => sessionStorage.getItem("tutortrace-key"),
  set: (value) => sessionStorage.setItem("tutortrace-key", value),
  forget: () => sessionStorage.removeItem("tutortrace-key"),
};

let reads = new AbortController();

// A browser keeps few connections to a host, so the reads of a view that was left must not hold them.
export function cancelReads() {
  reads.abort();
  reads = new AbortController();
}

export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
}

async function call(route, options, seconds, signals) {
  const headers = { "Content-Type": "application/json" }, deadline = new AbortController();
  if (key.get()) headers.Authorization = `Bearer ${encodeURIComponent(key.get())}`;
  const timer = setTimeout(() => deadline.abort(), 1000 * seconds);
  let response, text;
  try {
    response = await fetch(`v1/${route}`, { ...options, headers, signal: AbortSignal.any([deadline.signal, ...signals]) });
    text = await response.text();
  } catch {
    const message = deadline.signal.aborted ? `The service did not answer within ${seconds} seconds.` : "The service cannot be reached.";
    throw Object.assign(new Error(message), { code: "no_reply" });
  } finally {
    clearTimeout(timer);
  }
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
  if (response.ok) return body;
  if (Object.hasOwn(KEY_PROBLEMS, body.code)) dispatchEvent(new CustomEvent("keyrefused", { detail: body.code }));
  const error = new Error(body.detail ?? `The service answered ${response.status}.`);
  throw Object.assign(error, { code: body.code, status: response.status });
}

const posting = (body) => ({ method: "POST", body: JSON.stringify(body) });

export const get = (route, query = {}) => call(`${route}?${queryString(query)}`, {}, READ_SECONDS, [reads.signal]);
// This is for the routes that take a body and change nothing.
export const ask = (route, body) => call(route, posting(body), READ_SECONDS, [reads.signal]);
export const change = (route, body) => call(route, posting(body), CHANGE_SECONDS, []);

// Returns a function that gives the next `size` rows of a listing, and whether more may follow.
// A filtered page can be short of rows and still have a cursor, so it reads on for a few seconds.
export function pages(route, field, query, size) {
  let cursor = null;
  return async () => {
    const rows = [];
    const until = performance.now() + 1000 * SEARCH_SECONDS;
    let position = cursor;
    do {
      const page = await get(route, { ...query, limit: Math.min(size - rows.length, PAGE), cursor: position });
      rows.push(...page[field]);
      position = page.next_cursor;
    } while (position && rows.length < size && performance.now() < until);
    cursor = position;
    return { rows, more: Boolean(cursor) };
  };
}
