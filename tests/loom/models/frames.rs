// A copy that pins a frame, against a call that changes the frame's role.

use production::{Frames, FramesBuilder, Role};
use svsm_api::address::Gpa;

use crate::sync::atomic::AtomicU32;
use crate::{Protected, race};

const MODELS: &[fn()] = &[
    || a_frame_is_not_used_while_its_role_changes(Role::Guest, Role::Vmsa),
    || a_frame_is_not_used_while_its_role_changes(Role::Unvalidated, Role::Guest),
];

fn a_frame_is_not_used_while_its_role_changes(from: Role, to: Role) {
    type Frame = (Frames<'static>, Protected);
    let records = Box::leak(Box::new([AtomicU32::new(0)]));
    let frames = FramesBuilder::new(records).assign(0..4096, from).finish();
    let copy = |(frames, content): &Frame| {
        (frames.pin(Gpa(0), &[Role::Guest])).map(|_pin| content.write())
    };
    let change = |(frames, content): &Frame| {
        let claim = frames.claim(Gpa(0), 4096, from).ok()?;
        content.write();
        claim.settle(to);
        Some(to)
    };
    let (_, _, changed) = race((frames, Protected::default()), copy, change);
    assert!(frames.role(Gpa(0)) == changed.unwrap_or(from), "broken: the role is wrong");
    assert!(!frames.is_pinned(Gpa(0)), "broken: a pin is left");
}
