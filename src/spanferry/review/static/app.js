// Page initialisation, and the controls that the review and lexicon views share.

import {
  createElement,
  getElement,
  isolateText,
  setContent,
  setContentOrHide,
  showDialog,
} from "./dom.js";
import { bindKeys } from "./keys.js";
import { showLexicon } from "./lexicon.js";
import { arrowKeyHandlers, showItem } from "./review.js";
import { callApi, runAction, session, showStatus } from "./session.js";

async function openView(viewId, itemRequest) {
  for (const id of ["review", "lexicon"]) {
    getElement(id).hidden = id !== viewId;
    getElement(`open-${id}`).ariaCurrent = id === viewId ? "page" : null;
  }
  if (viewId === "review") return showItem(itemRequest);
  await showLexicon();
  getElement("lexicon").focus({ preventScroll: true });
}

async function promptForName() {
  getElement("name-input").value = session.reviewer;
  if (await showDialog("name-dialog")) {
    session.reviewer = getElement("name-input").value.trim().normalize();
    sessionStorage.setItem("reviewer", session.reviewer);
  }
}

async function startReview() {
  while (!session.reviewer) await promptForName();
  setContent("change-reviewer", "You: ", isolateText(session.reviewer));
  await openView("review");
}

async function undoLastAction() {
  const undoneDecisions = await callApi("undo_last_action");
  const [decision] = undoneDecisions ?? [];
  showStatus(
    decision
      ? ["Undid your answer for “", isolateText(decision.source_form), "”"]
      : undoneDecisions
        ? "Undid the lexicon edit"
        : "Nothing to undo",
  );
  if (undoneDecisions)
    await openView(
      decision ? "review" : "lexicon",
      decision && { pair_key: decision.pair_key, item_key: decision.item_key },
    );
}

async function initializePage() {
  const config = (session.config = await callApi("get_session_config"));
  session.reviewer = sessionStorage.getItem("reviewer") ?? config.reviewer ?? "";
  document.title = `${config.file_name} · spanferry`;
  setContent("file-name", isolateText(config.file_name));
  setContentOrHide(
    "notes",
    config.notes.map((note) => createElement("li", {}, note)),
  );
  showStatus("Each answer is saved at once.");
  await startReview();
}

const actionsByButtonId = {
  undo: undoLastAction,
  "open-review": () => openView("review"),
  "open-lexicon": () => openView("lexicon"),
  "change-reviewer": () => promptForName().then(startReview),
  async "open-help"() {
    await showDialog("help");
    for (const id of ["item", "lexicon"]) getElement(id).focus({ preventScroll: true });
  },
};
for (const [id, action] of Object.entries(actionsByButtonId))
  getElement(id).onclick = () => runAction(action);
bindKeys({
  ...arrowKeyHandlers,
  V: () => getElement(getElement("review").hidden ? "open-review" : "open-lexicon").click(),
});

document.body.ariaBusy = "false";
runAction(initializePage);
