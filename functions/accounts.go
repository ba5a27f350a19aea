package functions

import (
	"context"
	"fmt"
	"net/mail"
	"strings"
	"unicode/utf8"

	"firebase.google.com/go/v4/auth"
	"firebase.google.com/go/v4/errorutils"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
)

func init() {
	// The rule is exact, so an eleventh call is rejected even if Redis loses data.
	sensitive := fnguard.Options{
		Access:     fnguard.Admin,
		Limits:     []fnguard.Limit{fnguard.ByUser(fnguard.Preset("sensitive"))},
		WritesAuth: true,
	}
	fnguard.Callable("createAuthUser", createAuthUser, sensitive)
	fnguard.Callable("deleteAuthUser", deleteAuthUser, sensitive)
}

// Firebase Auth's own bounds.
const (
	minPasswordLength = 6
	maxUIDBytes       = 128
)

type newAccount struct {
	Email    string `json:"email"`
	Password string `json:"password"`
}

type accountID struct {
	UID string `json:"uid"`
}

func createAuthUser(ctx context.Context, req callable.Request[newAccount]) (accountID, error) {
	email := strings.TrimSpace(req.Data.Email)
	if address, err := mail.ParseAddress(email); err != nil || address.Address != email {
		return accountID{}, callable.Errorf(callable.InvalidArgument, "email must be an e-mail address")
	}
	if utf8.RuneCountInString(req.Data.Password) < minPasswordLength {
		return accountID{}, callable.Errorf(callable.InvalidArgument, "password must have at least %d characters", minPasswordLength)
	}
	users, err := fnguard.Auth(ctx)
	if err != nil {
		return accountID{}, err
	}
	user, err := users.CreateUser(ctx, new(auth.UserToCreate).Email(email).Password(req.Data.Password))
	if err != nil {
		return accountID{}, mapAuthError(err)
	}
	fnguard.Logger(ctx).Info("user created", "uid", user.UID, "by", req.User.UID)
	return accountID{UID: user.UID}, nil
}

func deleteAuthUser(ctx context.Context, req callable.Request[accountID]) (accountID, error) {
	if uid := req.Data.UID; uid == "" || len(uid) > maxUIDBytes {
		return accountID{}, callable.Errorf(callable.InvalidArgument, "uid must have 1 to %d bytes", maxUIDBytes)
	}
	users, err := fnguard.Auth(ctx)
	if err != nil {
		return accountID{}, err
	}
	if err := users.DeleteUser(ctx, req.Data.UID); err != nil {
		return accountID{}, mapAuthError(err)
	}
	fnguard.Logger(ctx).Info("user deleted", "uid", req.Data.UID, "by", req.User.UID)
	return req.Data, nil
}

// mapAuthError needs the Admin SDK's error unwrapped, because the SDK's predicates do not unwrap.
func mapAuthError(err error) error {
	switch {
	case auth.IsEmailAlreadyExists(err):
		return callable.Errorf(callable.AlreadyExists, "A user with this e-mail address exists.")
	case auth.IsUserNotFound(err):
		return callable.Errorf(callable.NotFound, "There is no such user.")
	case errorutils.IsUnavailable(err), errorutils.IsResourceExhausted(err), strings.Contains(err.Error(), "QUOTA_EXCEEDED"):
		return fmt.Errorf("%w (%w)", err, callable.Errorf(callable.Unavailable, "Auth is busy. Try again shortly."))
	case errorutils.IsInvalidArgument(err):
		return fmt.Errorf("%w (%w)", err, callable.Errorf(callable.InvalidArgument, "Auth does not accept this e-mail address or password."))
	default:
		return fmt.Errorf("auth: %w", err)
	}
}
