// Okabe and Ito's colours with three of Paul Tol's, and viridis: all are told apart by the colour-blind.

export const SHADES = 32, OTHER = 253, MISSING = 254, HIDDEN = 255;

const CLASSES = ["0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "332288", "999933", "882255", "222222"];
const VIRIDIS = ["440154", "414487", "2a788e", "22a884", "7ad151", "e6d520"];
/** @type {Record<string, string>} */
const OUTCOMES = { right: "8fbfdf", wrong: "d55e00" };

/** @param {string} hex */
const channels = (hex) => [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16));
export const GREY = channels("b4bcc7"), FAINT = channels("dde2e8");

/** The colour of each shade. Values past the tenth are grey, and are named on the map.
 * @param {Marks} marks @param {string} column */
export function palette(marks, column) {
  return Array.from({ length: 256 }, (_, shade) => {
    if (shade === MISSING) return FAINT;
    if (marks.scale && shade < SHADES) {
      const place = (shade / SHADES) * (VIRIDIS.length - 1), below = Math.floor(place);
      const [low, high] = [VIRIDIS[below], VIRIDIS[below + 1]].map(channels);
      return low.map((value, i) => Math.round(value + (high[i] - value) * (place - below)));
    }
    const hex = column === "probe outcome" ? OUTCOMES[marks.legend[shade]?.value] : CLASSES[shade];
    return hex ? channels(hex) : GREY;
  });
}

/** @param {number[]} colour */
export const css = (colour) => `rgb(${colour.join()})`;
