// Requests to the edge. A report has none: it carries its data.

import { $ } from "./dom.js";

const GIVE_UP_MS = 6000;
const WRITE_MS = 130000; // The edge gives a command two minutes.

export const isLive = !$("data");
export const earlierSearch = new URLSearchParams(location.search).get("search"); // null for the current one
export const isPresent = isLive && !earlierSearch; // The page shows what is flying now.
// Every request names the search, so that a verdict never lands in one that has just been started.
export const viewing = { search: earlierSearch };

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function address(path, query = {}) {
  const url = new URL(path, location.href);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  if (viewing.search) url.searchParams.set("search", viewing.search);
  return url.href;
}

// The error's message is the edge's own sentence, if it gave one, and then the error has a `status`.
export async function request(path, { query, body, withinMs = body ? WRITE_MS : GIVE_UP_MS } = {}) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const writing = body && { method: "POST", headers, body: isFile ? body : JSON.stringify(body) };
  const reply = await fetch(address(path, query), { signal: AbortSignal.timeout(withinMs), ...writing }).catch(() => {
    throw new Error("the edge does not answer");
  });
  if (!reply.ok) throw Object.assign(new Error((await reply.text()).trim()), { status: reply.status });
  return reply;
}

export const get = async (path, query, withinMs) => (await request(path, { query, withinMs })).json();
export const post = async (path, body = {}, options = {}) => (await request(path, { body, ...options })).json();
