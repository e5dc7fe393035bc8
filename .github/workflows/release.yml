# A tag such as v0.1.0 publishes the wheels to PyPI, and the images and the chart to the repository's packages.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod, cache: false}
      - name: Build a wheel for each platform
        run: |
          for platform in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64; do
            make wheel GOOS="${platform%/*}" GOARCH="${platform#*/}"
          done
      - name: Check that the tag is the version of the package, its binary and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          python3 -m venv "$RUNNER_TEMP/check"
          "$RUNNER_TEMP/check/bin/pip" install dist/speechfeed-"$version"-*manylinux*_x86_64.whl
          test "$("$RUNNER_TEMP/check/bin/speechfeed" --version)" = "speechfeed version $version"
          grep -Fx "version: $version" deploy/helm/speechfeed/Chart.yaml
          grep -Fx "appVersion: $version" deploy/helm/speechfeed/Chart.yaml
      - uses: actions/upload-artifact@v4
        with: {name: wheels, path: dist/*.whl, if-no-files-found: error}

  images-and-chart:
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish the images
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker buildx build --push --platform linux/amd64,linux/arm64 --target speechfeed --tag "$image" .
          docker buildx build --push --platform linux/amd64,linux/arm64 --target ffmpeg --tag "$image-ffmpeg" .
      - name: Publish the chart, with that image as its default
        run: |
          version=${GITHUB_REF_NAME#v}
          sed -i "s|^image: .*|image: ghcr.io/${GITHUB_REPOSITORY,,}:$version|" deploy/helm/speechfeed/values.yaml
          helm package deploy/helm/speechfeed
          helm push "speechfeed-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"

  # This comes last, since PyPI never takes a version twice.
  pypi:
    needs: images-and-chart
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with: {name: wheels, path: dist}
      - uses: pypa/gh-action-pypi-publish@release/v1
