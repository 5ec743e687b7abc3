// Every page works without this. It adds refreshing, copying, rows that can be clicked anywhere,
// and a guard against a double click.
"use strict";

function say(status) {
  const line = document.getElementById("refresh-status");
  if (line && line.textContent !== status) line.textContent = status;
}

function inUse(region) {
  const selection = getSelection();
  return region.contains(document.activeElement) || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// Reports whether a fresh list of rows stops short of the newest in the one that is shown.
function skipsRows(region, fresh) {
  const links = (list) => [...list.querySelectorAll("td:first-child a")].map((a) => a.getAttribute("href"));
  return fresh.querySelector("[rel=next]") && !links(fresh).includes(links(region)[0]);
}

// Replaces a region's content with that of the same region in a fresh page.
async function refresh(region) {
  const response = await fetch(region.dataset.refresh, { signal: AbortSignal.timeout(30_000) });
  if (response.redirected || response.status === 403) return location.reload(); // The session or the role has ended.
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(region.id);
  if (!response.ok || !fresh) throw new Error(response.statusText);
  if (inUse(region) || fresh.innerHTML === region.innerHTML) return;
  if (skipsRows(region, fresh)) document.getElementById(`${region.id}-skipped`)?.removeAttribute("hidden");
  region.replaceChildren(...fresh.childNodes);
}

const regions = [...document.querySelectorAll("[data-refresh]")];
regions.forEach(async (region) => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, region.dataset.seconds * 1000));
    if (document.hidden) continue;
    await refresh(region).then(
      () => say(regions.some(inUse) ? "Paused while you read" : ""),
      () => say("Out of touch. Trying again"),
    );
  }
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

document.addEventListener("click", ({ target }) => {
  if (!target.closest("a, button, details, input") && getSelection().isCollapsed) {
    target.closest("tr")?.querySelector("td:first-child a")?.click();
  }
});

// A second press would send a form again, and its answer, that the name is taken or the
// form is stale, would replace the first. The wait ends, in case the person stopped the page.
const pressed = new Set();
document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  if (pressed.has(event.submitter)) return event.preventDefault();
  pressed.add(event.submitter);
  setTimeout(() => pressed.delete(event.submitter), 15_000);
});
addEventListener("pageshow", ({ persisted }) => persisted && pressed.clear());

// A narrow window scrolls the menu sideways.
const menu = document.querySelector(".side nav");
const current = menu?.querySelector("[aria-current]");
if (current) new ResizeObserver(() => (menu.scrollLeft = current.offsetLeft - (menu.clientWidth - current.clientWidth) / 2)).observe(menu);
