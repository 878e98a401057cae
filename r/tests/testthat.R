testthat::test_check("ububu")
