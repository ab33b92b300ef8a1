import { startCoding } from "./coding.js";
import { startControls } from "./controls.js";
import { $, counted, say } from "./dom.js";
import { startKeys } from "./keys.js";
import { startMap } from "./map.js";
import { ask } from "./server.js";
import { begin, set, state, watch } from "./state.js";
import { startTable } from "./table.js";
import { startToken } from "./token.js";

const overview = await ask("overview").catch((error) => say("gate", error));
if (overview) {
  document.title = `${overview.store} · embstore explore`;
  $("about").textContent = [overview.store, counted(overview.tokens, "token"), counted(overview.speakers, "speaker")].join(" · ");
  begin({ ...overview.start, mode: overview.coding ? "code" : "map" });
  watch(() => state.mode, (mode) => {
    // A colleague's address may ask for coding that this server does not offer.
    if (mode !== "map" && !(mode === "code" && overview.coding)) return set({ mode: "map" });
    document.body.dataset.mode = mode;
  });
  startControls(overview);
  startMap(overview);
  startTable();
  startToken(overview);
  if (overview.coding) startCoding(overview.coding);
  startKeys();
}
