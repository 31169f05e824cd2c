test_that("the check passes here, and names the remedy for a broken set-up", {
  needs()
  expect_output(expect_true(sdmkit_check()), "ok +a fit and a map")
  local_mocked_bindings(same_version = function() stop("No module named 'sdmkit'"))
  expect_output(expect_false(sdmkit_check()), "FAIL sdmkit for Python.*pip install \"")
})

test_that("the Python side is never asked for by its bare name", {
  withr::local_envvar(SDMKIT_SOURCE = "")
  github <- list(RemoteType = "github", RemoteUsername = "a", RemoteRepo = "b", RemoteSha = "c")
  expect_identical(requirement(python_source(github)), "sdmkit @ git+https://github.com/a/b@c")
  withr::local_envvar(SDMKIT_SOURCE = "/my clone")
  expect_identical(requirement(python_source(github)), "sdmkit @ file:///my%20clone")
  expect_match(requirement("sdmkit"), "^sdmkit @ file:///")
})
