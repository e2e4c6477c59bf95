//! Builds a Huffman code for a text, compresses the text and expands it again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use frame::{Random, checksum, measure};

const LENGTH: usize = 500_000;

/// Nodes below this number are the leaves, one for each byte.
const LEAVES: usize = 256;

pub fn run() {
    let mut random = Random::default();
    let mut skewed = || b' ' + (95.0 * random.fraction() * random.fraction()) as u8;
    let text = Vec::from_iter((0..LENGTH).map(|_| skewed()));

    let work = |(): &mut ()| {
        let tree = Tree::new(&text);
        let packed = tree.compress(&text);
        (tree.expand(&packed, text.len()), packed)
    };
    measure("huffman", &mut (), work, |(), (expanded, packed)| {
        assert!(expanded == text && packed.len() < text.len() * 7 / 8);
        checksum(packed)
    });
}

/// The children of each inner node. The last is the root.
struct Tree(Vec<[usize; 2]>);

impl Tree {
    /// `text` has at least two different bytes.
    fn new(text: &[u8]) -> Self {
        let mut counts = [0_usize; LEAVES];
        text.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        let used = (0..LEAVES).filter(|&leaf| counts[leaf] > 0);
        let mut rarest = BinaryHeap::from_iter(used.map(|leaf| Reverse((counts[leaf], leaf))));

        let mut inner = Vec::new();
        while let (Some(Reverse(left)), Some(Reverse(right))) = (rarest.pop(), rarest.pop()) {
            rarest.push(Reverse((left.0 + right.0, LEAVES + inner.len())));
            inner.push([left.1, right.1]);
        }
        Self(inner)
    }

    fn root(&self) -> usize {
        LEAVES + self.0.len() - 1
    }

    fn compress(&self, text: &[u8]) -> Vec<u8> {
        let mut codes = vec![Vec::new(); self.root() + 1];
        for (parent, children) in self.0.iter().enumerate().rev() {
            for (bit, &child) in (0_u8..).zip(children) {
                codes[child] = [&codes[LEAVES + parent][..], &[bit]].concat();
            }
        }

        let mut packed = Vec::new();
        let bits = text.iter().flat_map(|&byte| &codes[usize::from(byte)]);
        for (position, bit) in bits.enumerate() {
            if position % 8 == 0 {
                packed.push(0);
            }
            packed[position / 8] |= bit << (position % 8);
        }
        packed
    }

    fn expand(&self, packed: &[u8], length: usize) -> Vec<u8> {
        let mut position = 0;
        Vec::from_iter((0..length).map(|_| {
            let mut node = self.root();
            while node >= LEAVES {
                let bit = packed[position / 8] >> (position % 8) & 1;
                node = self.0[node - LEAVES][usize::from(bit)];
                position += 1;
            }
            node as u8
        }))
    }
}
