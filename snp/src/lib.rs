//! AMD SEV-SNP structures and protocols.

#![no_std]
#![forbid(unsafe_code)]
