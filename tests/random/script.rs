//! Makes the scripts that interpreter.hip runs.

use std::fmt;

use fastrand::Rng;

const STREAMS: u32 = 6;
/// Those below always exist: the default stream, and the thread's own.
const FIRST_OWN_STREAM: u32 = 2;
const EVENTS: u32 = 4;
const GRAPHS: u32 = 3;
const KERNELS: u32 = 3;
const THREADS: u32 = 3;
const ABRUPT_EXIT: u32 = 2;
const KILL: u32 = 3;

#[derive(Clone, Copy)]
pub struct Line {
    thread: u32,
    operation: &'static str,
    arguments: [u32; 3],
}

#[derive(Clone)]
pub struct Script {
    pub gpus: u32,
    pub lines: Vec<Line>,
    end: Line,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut author = Author {
            random: Rng::with_seed(seed),
            thread: 0,
            lines: Vec::new(),
        };
        for stream in FIRST_OWN_STREAM..STREAMS - 1 {
            let kind = author.below(4);
            author.add("create-stream", [stream, kind, 0]);
        }
        for _ in 0..author.random.u32(10..80) {
            author.add_any();
        }
        Self {
            gpus: 1 + author.below(2),
            end: Line {
                thread: 0,
                operation: "end",
                arguments: [author.below(4), author.below(2), 0],
            },
            lines: author.lines,
        }
    }

    pub fn ends_in_an_abrupt_exit(&self) -> bool {
        self.end.arguments[0] == ABRUPT_EXIT
    }

    pub fn ends_in_a_kill(&self) -> bool {
        self.end.arguments[0] == KILL
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.lines.iter().chain([&self.end]) {
            let [a, b, c] = line.arguments;
            writeln!(f, "{} {} {a} {b} {c}", line.thread, line.operation)?;
        }
        Ok(())
    }
}

struct Author {
    random: Rng,
    thread: u32,
    lines: Vec<Line>,
}

impl Author {
    fn below(&mut self, limit: u32) -> u32 {
        self.random.u32(..limit)
    }

    fn add(&mut self, operation: &'static str, arguments: [u32; 3]) {
        self.lines.push(Line {
            thread: self.thread,
            operation,
            arguments,
        });
    }

    /// Adds a line whose arguments are below these limits.
    fn add_random(&mut self, operation: &'static str, limits: [u32; 3]) {
        let arguments = limits.map(|limit| self.below(limit));
        self.add(operation, arguments);
    }

    fn add_any(&mut self) {
        match self.below(100) {
            0..22 => self.add_random("launch", [STREAMS, KERNELS, 11]),
            22..28 => self.add_random("copy", [STREAMS, 3, 12]),
            28..30 => self.add_random("fill", [STREAMS, 1, 12]),
            30..35 => self.add_random("record", [STREAMS, EVENTS, 2]),
            35..39 => self.add_random("wait", [STREAMS, EVENTS, 1]),
            39..42 => self.add_random("sync-event", [EVENTS, 1, 1]),
            42..45 => self.add_random("sync-stream", [STREAMS, 1, 1]),
            45..47 => self.add_random("sync-device", [1, 1, 1]),
            47..49 => self.add_random("host-function", [STREAMS, 1, 1]),
            49..53 => self.add_random("create-stream", [STREAMS, 4, 1]),
            53..56 => self.add_random("destroy-stream", [STREAMS, 1, 1]),
            56..61 => {
                let arguments = [self.below(GRAPHS), self.below(64), 1 + self.below(500)];
                self.add("build-graph", arguments);
            }
            61..72 => self.add_random("replay", [STREAMS, GRAPHS, 1]),
            72..76 => self.add_random("update-graph", [GRAPHS, 4, KERNELS]),
            76..78 => self.add_random("destroy-graph", [GRAPHS, 1, 1]),
            78..82 => self.add_capture(),
            82..85 => self.add_random("fail", [5, 1, 1]),
            85..87 => self.add_random("set-device", [2, 1, 1]),
            87..88 => self.add_random("burst", [5, 30, 1]),
            88..91 => self.add("push", [0; 3]),
            91..93 => self.add("pop", [0; 3]),
            93..95 => self.add_random("pause", [2, 1, 1]),
            95..96 => self.add("reset", [0; 3]),
            _ => self.thread = self.below(THREADS),
        }
    }

    /// A capture that may fork to a second stream, while other calls go on.
    fn add_capture(&mut self) {
        let [origin, side] = [(); 2].map(|()| self.random.u32(FIRST_OWN_STREAM..STREAMS));
        let [mode, graph, kernel] = [3, GRAPHS, KERNELS].map(|limit| self.below(limit));
        self.add("begin-capture", [origin, mode, 0]);
        self.add("launch", [origin, kernel, 3]);
        if self.random.bool() {
            self.add("record", [origin, EVENTS, 1]);
            self.add("wait", [side, EVENTS, 0]);
            self.add("launch", [side, 0, 5]);
            self.add("launch", [origin, 1, 4]);
            self.add("record", [side, EVENTS + 1, 1]);
            self.add("wait", [origin, EVENTS + 1, 0]);
        }
        if self.below(4) == 0 {
            self.add_random("launch", [STREAMS, KERNELS, 11]);
        }
        self.add("end-capture", [origin, graph, 0]);
    }
}
