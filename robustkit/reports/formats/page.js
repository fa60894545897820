"use strict";

// Items past the first few wait in a template, so that a long list costs no layout.
for (const listing of document.querySelectorAll(".listing")) {
  const list = listing.querySelector("ol");
  const form = listing.querySelector("form");
  const more = listing.querySelector(".more");
  const items = [...list.children, ...listing.querySelector("template").content.children];
  const step = Number(listing.dataset.step);
  let limit = step;
  if (!form) continue;

  // A search finds a phrase of the original, or of the edited text.
  const readings = new Map();
  const without = (item, tag) => {
    const parts = [...item.querySelectorAll("p")].flatMap((text) => [...text.childNodes]);
    return parts.filter((part) => part.nodeName !== tag).map((part) => part.textContent).join("");
  };
  const read = (item) => {
    if (!readings.has(item)) {
      const forms = [item.textContent, without(item, "INS"), without(item, "DEL")];
      readings.set(item, forms.join("\n").toLowerCase());
    }
    return readings.get(item);
  };

  const update = () => {
    const phrase = form.elements.text.value.trim().toLowerCase();
    const tags = [...form.querySelectorAll("select")].map((each) => each.value).filter(Boolean);
    const found = items.filter(
      (item) =>
        tags.every((tag) => item.dataset.tags.includes(tag)) &&
        (!phrase || read(item).includes(phrase)),
    );
    list.replaceChildren(...found.slice(0, limit));
    const numbers = [list.children.length, found.length].map((n) => n.toLocaleString("en"));
    listing.querySelector("output").value = numbers.join(" of ");
    more.hidden = found.length <= limit;
  };

  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    limit = step;
    update();
  });
  more.addEventListener("click", () => {
    limit += 5 * step;
    update();
  });
  update();
}

for (const form of document.querySelectorAll("form.alerts")) {
  const input = form.elements.prevalence;
  input.disabled = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const positive = input.valueAsNumber / 100;
    for (const output of form.querySelectorAll("output")) {
      const recalls = JSON.parse(output.dataset.recall);
      const [share, low, high] = JSON.parse(output.dataset.rate).map((rate, at) => {
        const wrong = (1 - positive) * rate;
        return `${Math.round(wrong && (100 * wrong) / (wrong + positive * recalls[at]))}%`;
      });
      output.value = positive > 0 && positive < 1 ? `${share} (${low} to ${high})` : "…";
    }
  });
}

// Where the clipboard is closed to the page, the command stays selected for a copy by hand.
for (const button of document.querySelectorAll(".command button")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const code = button.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
  });
}

addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  const set = (open) => closed.forEach((each) => (each.open = open));
  set(true);
  addEventListener("afterprint", () => set(false), { once: true });
});
