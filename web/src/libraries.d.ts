// The part of d3-flame-graph that the page uses; the package has no types of its own.
declare module "d3-flame-graph" {
  export interface Cell<Datum> {
    data: Datum;
    depth: number;
    highlight?: boolean;
  }
  export interface Chart<Datum> {
    (selection: unknown): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    minFrameSize(pixels: number): this;
    inverted(on: boolean): this;
    resetHeightOnZoom(on: boolean): this;
    transitionDuration(milliseconds: number): this;
    setLabelHandler(label: (cell: Cell<Datum>) => string): this;
    setDetailsHandler(show: (label: string | null) => void): this;
    setColorMapper(color: (cell: Cell<Datum>) => string): this;
    setSearchMatch(matches: (cell: Cell<Datum>, term: string) => boolean): this;
    onClick(zoomed: (cell: Cell<Datum>) => void): this;
    search(term: string): void;
    resetZoom(): void;
  }
  export default function flamegraph<Datum>(): Chart<Datum>;
}

declare module "*.css";
