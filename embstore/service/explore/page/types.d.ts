// What the server is asked and answers. See api/_explore.

type Layer = number | string;
type Pair = [number, number];
type Cell = string | number | boolean | null;
type Extent = "token" | "word" | "context" | "utterance";

interface Plane { model: string; layer: Layer; window: string; centred: boolean; separate: string | null }

interface View extends Plane {
  colour: string;
  filters: Record<string, string[]>;
  search: string;
  lasso: { plane: Plane; corners: Pair[] } | null;
  sort: string | null;
  descending: boolean;
  probe: number;
}

/** All that the address holds. */
interface State extends View {
  mode: "map" | "code";
  token: string | null;
  page: number;
  /** The magnification, and the centre's offset in the map's units. */
  zoom: [number, number, number];
  neighbours: boolean;
  others: boolean;
  slow: boolean;
  classes: string[];
}

interface Overview {
  store: string;
  tokens: number;
  speakers: number;
  models: Record<string, { layers: Layer[]; first: Layer }>;
  parts: string[];
  columns: string[];
  classes: string[];
  label: string;
  probes: { name: string; start: View }[];
  coding: string | null;
  start: View;
}

interface Marks {
  shades: string;
  selected: string | null;
  shown: number;
  scale: Pair | null;
  legend: { value: string; count: number }[];
  probe: string | null;
}

interface Rows { columns: string[]; rows: Cell[][]; page: number; first: number; total: number }
interface Brief { token: string; row: number; speaker: string; distance: number; [column: string]: Cell }

interface Token {
  token: string;
  row: number;
  word: string | null;
  speaker: string;
  recording: string;
  stretches: Record<Extent | "window", Pair>;
  shown: Pair;
  columns: Record<string, Cell>;
  frames: number[];
  words: [number, number, string][];
  phones: [number, number, string][];
  silence?: string;
  spectrogram?: string;
  outline?: string;
}

interface Progress {
  sheet: string;
  next: string[];
  classes: string[];
  counts: Record<string, number>;
  coded: number;
  unsure: number;
  restored: number;
  fitting: boolean;
  notes?: string[];
  unit?: string;
  scores?: Record<string, number>;
  curve?: Pair[];
  rates?: { class: string | null; rate: number | null; low: number; high: number; uncorrected: number }[];
}

interface Told extends Progress {
  answer: number;
  drawn: string | null;
  aligner?: string | null;
  guess?: string | null;
  probability?: number | null;
}

interface Answers {
  overview: Overview;
  map: { points: string; caption: string };
  marks: Marks;
  values: string[];
  rows: Rows;
  token_at: Brief;
  token: Token;
  neighbours: Brief[];
  progress: Progress;
  answer: Told;
  undo: Progress;
}
