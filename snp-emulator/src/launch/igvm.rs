//! Reading an IGVM file in place. A malformed one stops the VM.

use igvm_defs::{
    IGVM_FIXED_HEADER, IGVM_MAGIC_VALUE, IGVM_VHS_VARIABLE_HEADER, IgvmVariableHeaderType as Kind,
};
use snp::Page;
use zerocopy::FromBytes;

fn damaged() -> ! {
    crate::stop!("the image is not a whole IGVM file")
}

/// One variable header.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    /// Its type.
    pub kind: Kind,
    bytes: &'a [u8],
}

impl Header<'_> {
    /// Its contents.
    pub fn body<T: FromBytes>(self) -> T {
        T::read_from_prefix(self.bytes)
            .unwrap_or_else(|_| damaged())
            .0
    }
}

/// An IGVM file.
#[derive(Clone, Copy)]
pub struct File<'a> {
    bytes: &'a [u8],
    headers: &'a [u8],
}

impl<'a> File<'a> {
    /// Finds the file's headers.
    pub fn new(bytes: &'a [u8]) -> Self {
        let headers = IGVM_FIXED_HEADER::read_from_prefix(bytes)
            .ok()
            .filter(|(fixed, _)| fixed.magic == IGVM_MAGIC_VALUE)
            .filter(|(fixed, _)| fixed.total_file_size as usize == bytes.len())
            .and_then(|(fixed, _)| {
                bytes
                    .get(fixed.variable_header_offset as usize..)?
                    .get(..fixed.variable_header_size as usize)
            });
        Self {
            bytes,
            headers: headers.unwrap_or_else(|| damaged()),
        }
    }

    /// The headers, in order.
    pub fn headers(self) -> impl Iterator<Item = Header<'a>> {
        let mut rest = self.headers;
        core::iter::from_fn(move || {
            let (header, after) = IGVM_VHS_VARIABLE_HEADER::read_from_prefix(rest).ok()?;
            let length = header.length as usize;
            let bytes = after.get(..length).unwrap_or_else(|| damaged());
            rest = after.get(length.next_multiple_of(8)..).unwrap_or_default();
            Some(Header {
                kind: header.typ,
                bytes,
            })
        })
    }

    /// The contents of all headers of one type.
    pub fn all<T: FromBytes>(self, kind: Kind) -> impl Iterator<Item = T> + use<'a, T> {
        self.headers()
            .filter(move |header| header.kind == kind)
            .map(Header::body)
    }

    /// The page at an offset. Offset zero stands for a page of zeros.
    pub fn page(self, offset: u32) -> &'a Page {
        match offset {
            0 => &[0; _],
            _ => (self
                .bytes
                .get(offset as usize..)
                .and_then(<[u8]>::first_chunk))
            .unwrap_or_else(|| damaged()),
        }
    }
}
