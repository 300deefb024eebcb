// Calls to the service. The key lasts as long as the tab.

import { plainMessage } from "./messages.js";

const READ_SECONDS = 30;
const CHANGE_SECONDS = 120;
const UPLOAD_SECONDS = 660;
const SEARCH_SECONDS = 3;
const PARALLEL_CALLS = 4;
export const KEY_PROBLEMS = {
  missing_key: null,
  bad_key: "This key is unknown or revoked.",
};
// The role of the key's holder, fetched again for each view.
export const caller = { role: null };
export const isTeacher = () => caller.role === "teacher";

export const key = {
  get: () => sessionStorage.getItem("tutortrace-key"),
  set: (value) => sessionStorage.setItem("tutortrace-key", value),
  forget: () => sessionStorage.removeItem("tutortrace-key"),
};

// A service that runs with --no-auth answers a call that has no key.
export const needsNoKey = () =>
  fetch("v1/me").then(
    (response) => response.ok,
    () => false,
  );

let reads = new AbortController();

// Aborts the previous view's reads, since a browser opens only a few connections to a host.
export function cancelReads() {
  reads.abort();
  reads = new AbortController();
}

export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value].flat().map((entry) => [name, entry]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
}

// Its message is shown to the user. Only errors that the service itself sent have a `code`, and only
// refusals and those have a `status`.
class CallError extends Error {}

// The console's own refusal of what was entered, before anything is sent.
export const refusal = (message) => Object.assign(new CallError(message), { status: 422 });

export function errorMessage(error) {
  if (error instanceof CallError) return error.message;
  console.error(error);
  return "The console could not make sense of the service's reply.";
}

async function call(route, options, seconds, signals, isHtml = false) {
  const headers = { "Content-Type": "application/json" };
  const deadline = new AbortController();
  if (key.get()) headers.Authorization = `Bearer ${encodeURIComponent(key.get())}`;
  const timer = setTimeout(() => deadline.abort(), 1000 * seconds);
  let response;
  let body;
  try {
    response = await fetch(`v1/${route}`, {
      ...options,
      headers,
      signal: AbortSignal.any([deadline.signal, ...signals]),
    });
    body = await (isHtml && response.ok ? response.text() : response.json());
  } catch (error) {
    if (error.name !== "SyntaxError")
      throw new CallError(
        deadline.signal.aborted
          ? `The service did not answer within ${seconds} seconds.`
          : "The service cannot be reached.",
      );
  } finally {
    clearTimeout(timer);
  }
  if (response.ok && body) return body;
  if (!body?.code || !body.detail)
    throw new CallError(
      `Something other than the service answered (HTTP ${response.status}), ` +
        "perhaps a proxy or a sign-in page.",
    );
  if (Object.hasOwn(KEY_PROBLEMS, body.code))
    dispatchEvent(new CustomEvent("keyrefused", { detail: body.code }));
  const { code, field } = body;
  throw Object.assign(new CallError(plainMessage(body)), { code, field, status: response.status });
}

const postOptions = (body) => ({ method: "POST", body: JSON.stringify(body) });

export const get = (route, query = {}) =>
  call(`${route}?${queryString(query)}`, {}, READ_SECONDS, [reads.signal]);
export const getHtml = (route) => call(route, {}, READ_SECONDS, [reads.signal], true);
// This is for the routes that take a body and change nothing.
export const postQuery = (route, body) =>
  call(route, postOptions(body), READ_SECONDS, [reads.signal]);
export const change = (route, body) => call(route, postOptions(body), CHANGE_SECONDS, []);
export const remove = (route, query) =>
  call(`${route}?${queryString(query)}`, { method: "DELETE" }, UPLOAD_SECONDS, []);
export const sendFile = (file, query) =>
  call(
    `imports?${queryString({ ...query, name: file.name })}`,
    { method: "POST", body: file },
    UPLOAD_SECONDS,
    [],
  );

// A `catch` handler that returns `value` for errors with one of these codes, and rethrows others.
export const fallbackOn = (codes, value) => (error) =>
  codes.includes(error.code) ? value : Promise.reject(error);

// Returns what `work` gives for each value. A few calls run at once.
export async function callForEach(values, work) {
  const results = [];
  const queue = values.entries();
  await Promise.all(
    Array.from({ length: PARALLEL_CALLS }, async () => {
      for (const [index, value] of queue) results[index] = await work(value);
    }),
  );
  return results;
}

// Returns a function that gives the next `size` rows of a listing, and whether more may follow.
// A filtered page can be short of rows and still have a cursor, so it reads on for a few seconds.
export function pages(route, field, query, largestPage = 10_000) {
  let cursor = null;
  return async (size) => {
    const rows = [];
    const until = performance.now() + 1000 * SEARCH_SECONDS;
    let position = cursor;
    do {
      const page = await get(route, {
        ...query,
        limit: Math.min(size - rows.length, largestPage),
        cursor: position,
      });
      rows.push(...page[field]);
      position = page.next_cursor;
    } while (position && rows.length < size && performance.now() < until);
    cursor = position;
    return { rows, more: Boolean(cursor) };
  };
}
