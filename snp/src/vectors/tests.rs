use zerocopy::FromZeros;

use super::*;

#[test]
fn registers_survive_the_trip_through_an_xsave_area() {
    let mut state = VectorState::INITIAL;
    state.x87.significands[7] = 0x8000_0000_0000_0001;
    state.x87.exponents[7] = 0x3FFF;
    state.xmm[15] = [1, 2];
    state.ymm_high[0] = [3, 4];
    let mut area = XsaveArea::new_zeroed();
    state.copy_to(&mut area, 7);
    assert_eq!(
        area.as_bytes()[144..154],
        [1, 0, 0, 0, 0, 0, 0, 0x80, 0xFF, 0x3F]
    );

    let mut back = VectorState::new_zeroed();
    back.copy_from(&area, 7);
    assert_eq!(back, state);

    let mut without_avx = VectorState::new_zeroed();
    without_avx.copy_from(&area, 3);
    assert_eq!(without_avx.ymm_high[0], [0, 0]);
}

#[test]
fn amds_bit_of_mxcsr_passes_only_on_a_processor_that_has_it() {
    const AMD: u32 = 0x2_FFFF;
    let (mut state, mut area) = (VectorState::INITIAL, XsaveArea::new_zeroed());
    state.x87.mxcsr = 0x3_1F80;
    state.copy_masked_to(&mut area, 3, AMD);
    assert_eq!(area.mxcsr, 0x2_1F80);
    assert!(area.is_loadable(3, AMD) && !area.is_loadable(3, MXCSR_MASK));
    state.copy_masked_to(&mut area, 3, MXCSR_MASK);
    assert_eq!(area.mxcsr, 0x1F80);
}

#[test]
fn a_hostile_state_gives_an_area_that_xrstor_accepts() {
    let state = VectorState::read_from_bytes(&[0xFF; 0x270]).unwrap();
    let mut area = XsaveArea::read_from_bytes(&[0xFF; 4096]).unwrap();
    state.copy_to(&mut area, 0x203);
    assert_eq!(
        (area.mxcsr, area.present, area.header_rest),
        (0xFFFF, 3, [0; 7])
    );
}
