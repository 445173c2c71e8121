//! Launches in the order of their serials, in pages that leave as a whole.

use std::collections::VecDeque;

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::launch::{Launch, LaunchMut};
use super::missing::Unsaved;

pub(super) const PAGE_LAUNCHES: usize = 512;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LaunchPage {
    first_serial: u64,
    #[serde(serialize_with = "to_bytes", deserialize_with = "from_bytes")]
    words: Vec<u64>,
    #[serde(serialize_with = "to_bytes", deserialize_with = "from_bytes")]
    starts: Vec<u32>,
}

fn to_bytes<T: Pod, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(items))
}

fn from_bytes<'a, T: Pod, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = <&[u8]>::deserialize(deserializer)?.chunks_exact(size_of::<T>());
    Ok(items.map(bytemuck::pod_read_unaligned).collect())
}

impl LaunchPage {
    fn bytes(&self) -> usize {
        size_of_val(&*self.words) + size_of_val(&*self.starts)
    }

    #[inline(always)]
    fn span(&self, index: usize) -> Option<std::ops::Range<usize>> {
        let end = self.starts.get(index + 1);
        Some(*self.starts.get(index)? as usize..end.map_or(self.words.len(), |&end| end as usize))
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<Launch<'_>> {
        Launch::of(self.words.get(self.span(index)?)?)
    }

    fn serial_at(&self, start: u32) -> Option<u64> {
        Launch::of(self.words.get(start as usize..)?).map(Launch::serial)
    }

    /// The index of the first launch that is not before this serial.
    #[inline(always)]
    fn index_from(&self, serial: u64) -> usize {
        let without_gaps = serial.saturating_sub(self.first_serial) as usize;
        match self.starts.get(without_gaps) {
            Some(&start) if self.serial_at(start) == Some(serial) => without_gaps,
            _ => (self.starts).partition_point(|&start| self.serial_at(start) < Some(serial)),
        }
    }

    #[inline(always)]
    pub(super) fn launches(&self) -> impl Iterator<Item = Launch<'_>> {
        (0..self.starts.len()).map_while(|index| self.get(index))
    }
}

#[derive(Default, Deserialize)]
pub(super) struct LaunchQueue {
    /// Full ones, oldest first.
    pages: VecDeque<LaunchPage>,
    newest: LaunchPage,
    /// What `pages` take.
    page_bytes: usize,
    pub(super) unsaved: Unsaved,
}

impl LaunchQueue {
    /// A checkpoint takes the oldest pages, whose work comes next, up to this many bytes.
    pub(super) fn save<S: Serializer, const BYTES: usize>(
        &self,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut page_bytes = 0;
        let fits = |page: &&LaunchPage| {
            let fits = page_bytes + page.bytes() <= BYTES;
            page_bytes += if fits { page.bytes() } else { 0 };
            fits
        };
        let saved: Vec<_> = self.pages.iter().take_while(fits).collect();
        let rest = self
            .pages
            .range(saved.len()..)
            .flat_map(LaunchPage::launches);
        let mut unsaved = self.unsaved.clone();
        rest.filter(|launch| launch.owes_work())
            .for_each(|launch| unsaved.count(launch));
        (saved, &self.newest, page_bytes, unsaved).serialize(serializer)
    }

    pub(super) fn bytes(&self) -> usize {
        self.page_bytes + self.newest.bytes()
    }

    pub(super) fn len(&self) -> usize {
        self.pages.len() * PAGE_LAUNCHES + self.newest.starts.len()
    }

    pub(super) fn first_serial(&self) -> u64 {
        self.pages.front().unwrap_or(&self.newest).first_serial
    }

    /// Append the words of a launch with this serial, which is above all others, to the result.
    #[inline(always)]
    pub(super) fn push(&mut self, serial: u64) -> &mut Vec<u64> {
        if self.newest.starts.len().is_multiple_of(PAGE_LAUNCHES) {
            self.start_page(serial);
        }
        self.newest.starts.push(self.newest.words.len() as u32);
        &mut self.newest.words
    }

    /// Takes a full page of later launches as it is, if that leaves no page part empty.
    pub(super) fn push_page(&mut self, page: LaunchPage) -> Result<(), LaunchPage> {
        if page.starts.len() != PAGE_LAUNCHES
            || !self.newest.starts.len().is_multiple_of(PAGE_LAUNCHES)
        {
            return Err(page);
        }
        self.replace_newest(page);
        Ok(())
    }

    /// The words of the launch that was pushed last.
    #[inline(always)]
    pub(super) fn last(&mut self) -> Option<&mut [u64]> {
        (self.newest.words).get_mut(*self.newest.starts.last()? as usize..)
    }

    #[cold]
    fn start_page(&mut self, first_serial: u64) {
        self.replace_newest(LaunchPage {
            first_serial,
            words: Vec::with_capacity(self.newest.words.len()),
            starts: Vec::with_capacity(PAGE_LAUNCHES),
        });
    }

    fn replace_newest(&mut self, page: LaunchPage) {
        let full = std::mem::replace(&mut self.newest, page);
        self.page_bytes += full.bytes();
        self.pages.extend((!full.starts.is_empty()).then_some(full));
    }

    pub(super) fn pop_page(&mut self) -> Option<LaunchPage> {
        let Some(page) = self.pages.pop_front() else {
            return Some(std::mem::take(&mut self.newest)).filter(|page| !page.starts.is_empty());
        };
        self.page_bytes = self.page_bytes.saturating_sub(page.bytes());
        Some(page)
    }

    /// Which of the full pages may have the launch. One past them means the newest.
    #[inline(always)]
    fn page_index(&self, serial: u64) -> usize {
        if serial >= self.newest.first_serial {
            return self.pages.len();
        }
        let without_gaps = serial.saturating_sub(self.first_serial()) as usize / PAGE_LAUNCHES;
        match self.pages.get(without_gaps) {
            Some(page) if page.first_serial <= serial => without_gaps,
            _ => (self
                .pages
                .partition_point(|page| page.first_serial <= serial))
            .saturating_sub(1),
        }
    }

    /// The words of the launch with this serial.
    #[inline(always)]
    pub(super) fn find(&mut self, serial: u64) -> Option<&mut [u64]> {
        let index = self.page_index(serial);
        let page = self.pages.get_mut(index).unwrap_or(&mut self.newest);
        let span = page.span(page.index_from(serial))?;
        let words = page.words.get_mut(span)?;
        (Launch::of(words)?.serial() == serial).then_some(words)
    }

    /// Adds words to the end of the launch with this serial, if it is here.
    pub(super) fn extend(&mut self, serial: u64, words: &[u64]) -> Option<()> {
        self.find(serial)?;
        let page = match self.page_index(serial) {
            full if full < self.pages.len() => {
                self.page_bytes += size_of_val(words);
                &mut self.pages[full]
            }
            _ => &mut self.newest,
        };
        let index = page.index_from(serial);
        let end = page.span(index)?.end;
        page.words.splice(end..end, words.iter().copied());
        for start in &mut page.starts[index + 1..] {
            *start += words.len() as u32;
        }
        Some(())
    }

    /// The launches from this serial on.
    pub(super) fn since(&self, serial: u64) -> impl Iterator<Item = Launch<'_>> {
        let pages = self.pages.range(self.page_index(serial)..);
        pages.chain([&self.newest]).flat_map(move |page| {
            (page.index_from(serial)..page.starts.len()).map_while(|index| page.get(index))
        })
    }

    pub(super) fn change_all(&mut self, change: impl Fn(&mut LaunchMut<'_>)) {
        for page in self.pages.iter_mut().chain([&mut self.newest]) {
            for &start in &page.starts {
                if let Some(mut launch) =
                    page.words.get_mut(start as usize..).and_then(LaunchMut::of)
                {
                    change(&mut launch);
                }
            }
        }
    }
}
