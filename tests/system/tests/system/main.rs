//! The whole-system tests. They form one program, so that they can share boots.

mod boot;
