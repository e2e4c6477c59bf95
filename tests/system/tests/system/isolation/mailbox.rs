//! What a guest kernel can do only to exitless calls (`tests/guest/bad-kernel/mailbox.c`).

cases! {
    only Exitless:
    posted_entries_take_no_switch
    a_mailbox_that_becomes_a_vmsa_in_mid_call_takes_no_answer
    a_mailbox_that_is_invalidated_in_mid_call_takes_no_answer
    a_mailbox_that_is_shared_in_mid_call_takes_no_answer
    a_mailbox_that_is_overwritten_in_mid_call_changes_nothing
    two_servers_on_one_mailbox_never_share_a_tcs
    // races.c
    vector_registers_that_change_in_a_mailbox_are_loaded_as_they_were_checked
}
