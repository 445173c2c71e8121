//! Keeps records on disk until a reader knows enough to understand them.

use std::io::{self, Read, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::offline::sort::{Sortable, Sorter, read_words, write_words};

const RUN_BYTES: usize = 4 << 20;

/// A time or an id, and a rank among the records that share it.
type Order = (u64, u8);

struct Packed {
    order: Order,
    bytes: Box<[u8]>,
}

impl Sortable for Packed {
    type Key = Order;

    fn key(&self) -> Order {
        self.order
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (key, rank) = self.order;
        write_words([key, (self.bytes.len() as u64) << 8 | u64::from(rank)], out)?;
        out.write_all(&self.bytes)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let [key, rest] = read_words(input)?;
        let mut bytes = vec![0; (rest >> 8) as usize].into_boxed_slice();
        input.read_exact(&mut bytes)?;
        let order = (key, rest as u8);
        Ok(Self { order, bytes })
    }

    fn heap_bytes(&self) -> usize {
        self.bytes.len()
    }
}

pub(super) struct Deferred<T>(Sorter<Packed>, PhantomData<T>);

impl<T> Default for Deferred<T> {
    fn default() -> Self {
        Self(Sorter::new(RUN_BYTES), PhantomData)
    }
}

impl<T: Serialize + DeserializeOwned> Deferred<T> {
    pub(super) fn push(&mut self, order: Order, record: &T) -> io::Result<()> {
        let bytes = postcard::to_stdvec(record).map_err(io::Error::other)?;
        let bytes = bytes.into();
        self.0.push(Packed { order, bytes })
    }

    /// Visits the records, each with its time or id. Those of equal order come as they were pushed.
    pub(super) fn replay(self, mut visit: impl FnMut(u64, T) -> io::Result<()>) -> io::Result<()> {
        let mut sorted = self.0.finish()?;
        while let Some(Packed { order, bytes }) = sorted.next()? {
            let record = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
            visit(order.0, record)?;
        }
        Ok(())
    }
}
