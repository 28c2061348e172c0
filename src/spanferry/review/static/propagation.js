// The dialog that previews the other mentions to which an answer can be propagated.

import {
  createElement,
  getElement,
  isolateText,
  pluralize,
  setContent,
  setContentOrHide,
  showDialog,
} from "./dom.js";
import { callApi, showAlert } from "./session.js";
import { createExcerpt } from "./text.js";

const getUncheckedInputs = () => [
  ...getElement("mentions").querySelectorAll("input:not(:checked)"),
];

function createMentionRow(mention) {
  return createElement(
    "li",
    {},
    createElement(
      "label",
      {},
      createElement("input", { type: "checkbox", checked: true, value: mention.id }),
      createElement(
        "span",
        {},
        mention.source_range && createExcerpt(mention.source_text, mention.source_range, "muted"),
        createExcerpt(mention.text, mention.proposed_range ?? mention.current_range),
      ),
    ),
  );
}

getElement("mentions").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.repeat) {
    event.preventDefault();
    getElement("apply").click();
  }
});

/** Show the dialog. Resolve to the IDs of the excluded mentions, or to null if it is cancelled. */
export async function showPropagationDialog(firstPage, actionToken, effectDescription) {
  let lastPage = firstPage;

  function updateCounts() {
    const totalCount = getElement("mentions").children.length + lastPage.remaining_count;
    const excludedCount = getUncheckedInputs().length;
    const qualifier = lastPage.remaining_count && !lastPage.is_always_applicable ? "up to " : "";
    setContent(
      "propagation-title",
      "“",
      isolateText(firstPage.source_form),
      `” occurs in ${qualifier}${pluralize(totalCount, "more place")}`,
    );
    setContent(
      "apply",
      `Do the same in ${qualifier}${pluralize(totalCount - excludedCount, "place")}`,
    );
    getElement("apply").disabled = totalCount === excludedCount;
    setContentOrHide(
      "more-mentions",
      lastPage.remaining_count > 0 && `Show more (${pluralize(lastPage.remaining_count, "other")})`,
    );
  }

  function appendPage(page) {
    lastPage = page ?? { ...lastPage, remaining_count: 0 };
    getElement("mentions").append(...(page?.mentions ?? []).map(createMentionRow));
    updateCounts();
  }

  setContent("mentions");
  setContent(
    "propagation-effect",
    effectDescription,
    ", and the lexicon would be updated. Untick any exception.",
  );
  appendPage(firstPage);
  getElement("mentions").onchange = updateCounts;
  getElement("more-mentions").onclick = ({ target }) => {
    target.disabled = true;
    callApi("preview_propagation", { action_token: actionToken, offset: lastPage.next_offset })
      .then(appendPage, (error) => showAlert(error.message))
      .finally(() => {
        target.disabled = false;
        (target.hidden ? getElement("apply") : target).focus();
      });
  };
  return (await showDialog("propagation"))
    ? getUncheckedInputs().map((input) => input.value)
    : null;
}
