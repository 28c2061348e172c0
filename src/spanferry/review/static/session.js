// Session state, API calls, and the serialisation and timing of user actions.

import { getElement, setContent, setContentOrHide } from "./dom.js";

export const session = { config: null, reviewer: "" };

const UNREACHABLE_MESSAGE =
  "The server is not responding, so this step is not saved. Your earlier answers are safe. " +
  "Once it is running again, repeat the step.";

export async function callApi(endpoint, request = {}) {
  const response = await fetch(`api/${endpoint}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ reviewer: session.reviewer, ...request }),
  }).catch(() => {
    throw new Error(UNREACHABLE_MESSAGE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const isBusy = () => document.body.ariaBusy === "true";

/** Run `action` unless another is running, so that only a displayed item can be answered. */
export async function runAction(action) {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  try {
    showAlert(null);
    await action();
  } catch (error) {
    showAlert(error.message);
    getElement("alert").scrollIntoView({ block: "nearest" });
  } finally {
    document.body.ariaBusy = "false";
  }
}

export const showAlert = (message) => setContentOrHide("alert", message);
export const showStatus = (...children) => setContent("status", ...children);

let lastAttempt = null;
let startTime = performance.now();
let hiddenSince = 0;

// Exclude the time during which the page is hidden from the elapsed time.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) hiddenSince = performance.now();
  else startTime += performance.now() - Math.max(hiddenSince, startTime);
});

export const getElapsedSeconds = () => Math.round(performance.now() - startTime) / 1000;

export function startTimer() {
  startTime = performance.now();
  lastAttempt = null;
}

/** Return `request` with `seconds` and `action_token`. A retry reuses the same token. */
export function createActionRequest(request) {
  const content = JSON.stringify(request);
  if (lastAttempt?.content !== content) {
    lastAttempt = { content, token: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  return { ...request, action_token: lastAttempt.token, seconds: getElapsedSeconds() };
}
