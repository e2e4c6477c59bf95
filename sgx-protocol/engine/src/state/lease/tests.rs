use super::*;

fn enter(value: &Leasable<u8>, lease: &Lease<u8>, name: u64, work: impl FnOnce()) -> Result {
    let work = |_: &u8| {
        work();
        Ok(())
    };
    value.through(lease, name, || Ok(()), work)
}

#[test]
fn a_lease_spares_the_check_only_for_its_own_name_and_until_it_is_recalled() {
    let (value, lease) = (Leasable::default(), Lease::default());
    let unchecked = |name| value.through(&lease, name, || Err(Error::BadHandle), |_| Ok(()));
    assert_eq!(unchecked(NOTHING), Err(Error::BadHandle));
    enter(&value, &lease, 1, || ()).unwrap();
    assert_eq!([1, 2].map(unchecked), [Ok(()), Err(Error::BadHandle)]);
    assert_eq!(value.change([&lease], 1, || Ok(()), |_| Ok(())), Ok(()));
    assert_eq!(unchecked(1), Err(Error::BadHandle));
}

#[test]
fn a_lease_in_use_holds_up_only_its_own_recall() {
    let (value, other, lease) = (Leasable::default(), Leasable::default(), Lease::default());
    let change = |it: &Leasable<u8>, name| it.change([&lease], name, || Ok(()), |_| Ok(()));
    enter(&value, &lease, 1, || ()).unwrap();
    let inside = || {
        assert_eq!(change(&value, 1), Err(Error::Unfinished));
        assert_eq!(change(&other, 2), Ok(()));
    };
    enter(&value, &lease, 1, inside).unwrap();
}
