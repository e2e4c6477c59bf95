//! Hostile enclaves, and what enclaves leave behind (`tests/guest/bad-enclave`).

cases! {
    // escapes.c
    an_enclave_reaches_neither_the_monitor_nor_another_enclave
    an_enclave_has_only_the_access_to_a_guest_page_that_it_was_given
    an_enclave_runs_no_code_outside_its_range
    forbidden_instructions_only_fault
    vmgexit_in_an_enclave_repeats_no_request
    odd_flags_do_not_follow_an_enclave_into_the_monitor
    wild_pointers_only_fault
    a_corrupted_ssa_frame_harms_only_its_thread
    // residue.c
    an_aex_shows_the_guest_no_register
    an_aex_shows_the_next_enclave_no_register
    the_monitors_cryptography_leaves_an_enclaves_registers_as_they_were
    no_branch_history_of_the_guest_or_of_another_enclave_reaches_an_enclave
    a_freed_page_of_the_epc_is_wiped;

    entering no enclave:
    // escapes.c
    an_enclave_cannot_claim_protection_keys
}
