//! Prints a distribution.

use super::Encoding;
use std::fmt::{self, Display};

/// Rows and columns past these are left out.
const MAX_EXTENTS: [usize; 2] = [128, 256];

/// Who holds each element of a tile. It prints as a Markdown table of `warp.lane:register`.
///
/// Of several threads that hold one element it has the first. It stops at 128 rows and 256 columns,
/// and its caption then says so.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) caption: String,
    /// A thread and a register for each element.
    pub(crate) holders: Vec<Vec<(usize, usize)>>,
    warp_size: usize,
}

impl Encoding {
    /// Who holds each element. For a wrong encoding, the table is empty and its caption is the error.
    pub fn table(&self) -> Table {
        if let Some(error) = self.error() {
            return Table { caption: error.to_owned(), holders: Vec::new(), warp_size: 1 };
        }
        let ([rows, cols], threads, registers) =
            (self.extents(), self.threads(), self.per_thread().iter().product());
        let mut holders = vec![vec![(0, 0); cols.min(MAX_EXTENTS[1])]; rows.min(MAX_EXTENTS[0])];
        let own: Vec<[usize; 2]> =
            (0..registers).map(|register| self.element(0, register)).collect();
        for thread in (0..threads).rev() {
            let [top, left] = self.element(thread, 0);
            for (register, [down, right]) in own.iter().enumerate() {
                if let Some(holder) =
                    holders.get_mut(top + down).and_then(|row| row.get_mut(left + right))
                {
                    *holder = (thread, register);
                }
            }
        }
        let (warp_size, copies) = (self.warp_size(), threads * registers / (rows * cols));
        let [warps, lanes, held] =
            [(threads / warp_size, "warp"), (warp_size, "lane"), (registers, "register")].map(
                |(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }),
            );
        let mut caption = format!("{rows} x {cols} on {warps} (w) of {lanes} (l) with {held} (r)");
        if copies > 1 {
            caption += &format!("; the first of {copies} copies");
        }
        if rows > MAX_EXTENTS[0] || cols > MAX_EXTENTS[1] {
            caption += &format!("; the first {} x {}", holders.len(), holders[0].len());
        }
        Table { caption, holders, warp_size }
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.caption)?;
        let Some(first) = self.holders.first() else { return Ok(()) };
        let name = |&(thread, register): &(usize, usize)| {
            format!("{}.{}:{register}", thread / self.warp_size, thread % self.warp_size)
        };
        let width =
            self.holders.iter().flatten().map(|holder| name(holder).len()).max().unwrap_or(0);
        let mut line = |head: String, cells: Vec<String>| {
            writeln!(
                f,
                "| {head:>5} |{}",
                cells.iter().map(|cell| format!(" {cell:>width$} |")).collect::<String>()
            )
        };
        line("w.l:r".into(), (0..first.len()).map(|col| col.to_string()).collect())?;
        line("-----".into(), vec!["-".repeat(width); first.len()])?;
        self.holders.iter().enumerate().try_for_each(|(row, holders)| {
            line(row.to_string(), holders.iter().map(name).collect())
        })
    }
}
