// The part of the Perfetto UI's globals that we use from inside the page.

interface PerfettoSpan {
  start: bigint;
  end: bigint;
}

interface PerfettoRows {
  valid(): boolean;
  get(column: string): bigint;
}

interface PerfettoTrace {
  engine: {query(sql: string): Promise<{iter(spec: object): PerfettoRows}>};
  selection: {
    selectSqlEvent(table: string, id: number, options: object): Promise<void>;
    selectArea(area: PerfettoSpan & {trackUris: string[]}): void;
  };
  traceInfo: PerfettoSpan;
  workspace: {flatTracks: {name: string; uri: string}[]};
  timeline: {
    visibleWindow: {toTimeSpan(): PerfettoSpan};
    updateVisibleTime(span: PerfettoSpan): void;
  };
}

interface Window {
  app: {trace: PerfettoTrace; isLoadingTrace: boolean; commands: {runCommand(id: string): unknown}};
  waitForPerfettoIdle(): Promise<void>;
}
